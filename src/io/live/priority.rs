//! Scheduling priority for the worker thread and the sound server's callback threads.

use thread_priority::ThreadPriority;

/// On Linux, the minimum real-time priority is above every normal thread and below the sound server's. On macOS,
/// all policies share one range, whose minimum is below the default priority.
const AUDIO_PRIORITY: ThreadPriority = if cfg!(target_os = "linux") {
    ThreadPriority::Min
} else {
    ThreadPriority::Max
};

/// Raises the calling thread above normal threads. Without the permission to do so, it changes nothing.
pub fn raise_priority() {
    #[cfg(unix)]
    {
        use thread_priority::{RealtimeThreadSchedulePolicy, ThreadSchedulePolicy};
        _ = thread_priority::set_thread_priority_and_policy(
            thread_priority::thread_native_id(),
            AUDIO_PRIORITY,
            ThreadSchedulePolicy::Realtime(RealtimeThreadSchedulePolicy::RoundRobin),
        );
    }
    #[cfg(windows)]
    let _ = thread_priority::set_current_thread_priority(AUDIO_PRIORITY);
}

#[cfg(all(test, target_os = "macos"))]
mod tests {
    use super::*;

    fn get_priority() -> i32 {
        let thread = thread_priority::thread_native_id();
        let (_, parameters) = thread_priority::thread_schedule_policy_param(thread).unwrap();
        parameters.sched_priority
    }

    #[test]
    fn audio_priority_is_above_the_default() {
        let default_priority = get_priority();
        raise_priority();
        assert!(get_priority() > default_priority);
    }
}
