//! A voice agent's audio loop: plays speech, cancels its echo, and stops on barge-in.
//!
//!     cargo run --release --example voice_agent -- speech.wav

use adaline::io::live::{Live, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let speech = adaline::io::audio::read(
        std::env::args()
            .nth(1)
            .ok_or("usage: voice_agent AUDIO_FILE")?,
    )?;
    let live = Live::start(&Options::agent(speech.format.rate, 16_000))?;
    live.play(&speech.mono());

    let mut near_end = [0.0; 1600];
    while live.queued_s() > 0.0 {
        live.read(&mut near_end); // 0.1 s of the user alone: give this to a speech recogniser
        if live.report().echo.speech_detected {
            live.stop_playing();
            println!("interrupted after {:.1} s", live.report().seconds);
        }
    }
    Ok(())
}
