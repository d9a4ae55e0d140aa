/* Adaline: real-time echo cancellation. Generated from c/src by cbindgen. */

#ifndef ADALINE_H
#define ADALINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A result code. After any other than `ADALINE_RESULT_OK`, `adaline_error_message` names the cause.
typedef enum AdalineResult {
  ADALINE_RESULT_OK = 0,
  // A pointer was null.
  ADALINE_RESULT_NULL_POINTER = 1,
  // An argument is invalid. No state has changed.
  ADALINE_RESULT_INVALID = 2,
  // The buffer is too small.
  ADALINE_RESULT_TOO_SMALL = 3,
  // An internal error. Free both halves.
  ADALINE_RESULT_INTERNAL = 4,
} AdalineResult;

// Whether cancellation works, and if not, why.
typedef enum AdalineStatus {
  // The render signal has been active too briefly to find an echo.
  ADALINE_STATUS_LISTENING = 0,
  // The echo was found and is being removed.
  ADALINE_STATUS_CANCELLING = 1,
  ADALINE_STATUS_SPEAKER_SILENT = 2,
  ADALINE_STATUS_MICROPHONE_SILENT = 3,
  // The render signal has no echo: a headset, or the wrong reference.
  ADALINE_STATUS_NO_ECHO = 4,
  // The microphone track is a copy of the speaker track.
  ADALINE_STATUS_SAME_TRACKS = 5,
  // The speaker track holds an echo of the microphone track.
  ADALINE_STATUS_SWAPPED = 6,
  // The ERLE over the whole call is below 6 dB.
  ADALINE_STATUS_ECHO_REMAINS = 7,
  // The echo precedes the render signal. See `adaline_hold_microphone`.
  ADALINE_STATUS_EARLY_ECHO = 8,
  // There was an echo, and there is none now.
  ADALINE_STATUS_ECHO_ENDED = 9,
} AdalineStatus;

// The stages that process the capture signal.
typedef enum AdalineMode {
  // Linear cancellation and residual echo suppression. Background noise is preserved.
  ADALINE_MODE_SUPPRESS = 0,
  // Linear cancellation only. It never gates near-end speech, and leaves residual echo.
  ADALINE_MODE_LINEAR = 1,
  // Echo cancellation and noise suppression.
  ADALINE_MODE_DENOISE = 2,
} AdalineMode;

// The capture (near-end) half of a canceller. It does nearly all the work.
typedef struct AdalineMicrophone AdalineMicrophone;

// The render (far-end) half of a canceller.
typedef struct AdalineSpeaker AdalineSpeaker;

// The formats of the capture (microphone) and render (speaker) signals. Start from `adaline_config`.
typedef struct AdalineConfig {
  // From 8,000 to 96,000 Hz. It is also the output's rate.
  uint32_t microphone_rate;
  // From 1 to 64, interleaved.
  uint32_t microphone_channels;
  // From 8,000 to 96,000 Hz.
  uint32_t speaker_rate;
  // 1 or 2, interleaved.
  uint32_t speaker_channels;
  // An `AdalineMode`.
  uint32_t mode;
  // The result of `adaline_save_state` in an earlier call, or null for a cold start.
  const uint8_t *state;
  size_t state_size;
  // With `ADALINE_MODE_DENOISE`, the most that noise is attenuated. The default is infinity.
  float max_attenuation_db;
  // Automatic gain control: brings near-end speech to `target_level_dbfs`. The default is false.
  bool auto_gain;
  // The RMS level of speech with `auto_gain`, from -50 to -10. The default is -20.
  float target_level_dbfs;
} AdalineConfig;

// The statistics of a canceller. An unknown value is NaN.
typedef struct AdalineStats {
  enum AdalineStatus status;
  // The status as a phrase for users.
  char message[96];
  // The delay from input to output.
  size_t latency_frames;
  // The probability of near-end speech in the latest block, in [0, 1].
  float voice_probability;
  bool echo_found;
  // Whether the near-end user is speaking: a debounced flag for barge-in.
  bool speech_detected;
  // The echo delay.
  float delay_ms;
  // The clock drift. It is positive if the delay grows.
  float drift_ppm;
  // The time by which the echo precedes the render signal.
  float early_ms;
  // Echo return loss enhancement (ERLE) over the whole call.
  float removed_db;
  // The ERLE over about the last second of echo.
  float recent_removed_db;
  // Total time in which an audible echo had an ERLE below 6 dB.
  float failed_s;
  // The latest such interval and its likely cause, as a line for users. It is empty if there has been none.
  char last_failure[128];
  bool microphone_clips;
  // Samples of either track that were NaN or infinite, and were taken as silence.
  uint64_t invalid_samples;
} AdalineStats;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Returns the configuration for mono signals at `sample_rate`, with the default mode.
struct AdalineConfig adaline_config(uint32_t sample_rate);

// Creates a canceller, as two halves that one thread or two may use. After an error both are null.
enum AdalineResult adaline_new(const struct AdalineConfig *config,
                               struct AdalineSpeaker **speaker,
                               struct AdalineMicrophone **microphone);

// The cause of this thread's latest error, as one line. It is valid until the thread's next error or its end.
const char *adaline_error_message(void);

// Cancels the echo in `count` interleaved samples, with a delay of `latency_frames`. `input` and `output` may be the same
// array. Full scale is 1. It never allocates or blocks.
enum AdalineResult adaline_process_f32(struct AdalineMicrophone *microphone,
                                       const float *input,
                                       float *output,
                                       size_t count);

// `adaline_process_f32` for 16-bit samples.
enum AdalineResult adaline_process_i16(struct AdalineMicrophone *microphone,
                                       const int16_t *input,
                                       int16_t *output,
                                       size_t count);

// Calls `adaline_process_f32` for each of `stream_count` distinct streams, with `count` samples in each of `inputs` and
// `outputs`. If an argument is invalid, no stream advances. It never allocates or blocks.
enum AdalineResult adaline_process_batch_f32(struct AdalineMicrophone *const *microphones,
                                             const float *const *inputs,
                                             float *const *outputs,
                                             size_t stream_count,
                                             size_t count);

// Calls `adaline_process_i16` for each stream. The arguments are as for `adaline_process_batch_f32`.
enum AdalineResult adaline_process_batch_i16(struct AdalineMicrophone *const *microphones,
                                             const int16_t *const *inputs,
                                             int16_t *const *outputs,
                                             size_t stream_count,
                                             size_t count);

// Sets `is_detected` to whether the near-end user is speaking: a debounced flag for barge-in. It never allocates or
// blocks.
enum AdalineResult adaline_speech_detected(const struct AdalineMicrophone *microphone,
                                           bool *is_detected);

// Writes the statistics of the call. It never allocates or blocks.
enum AdalineResult adaline_stats(const struct AdalineMicrophone *microphone, struct AdalineStats *stats);

// Delays the capture signal enough to cancel an echo that precedes the render signal by `early_ms`, up to 250 ms. The
// latency grows by `early_ms` + 15 ms. Zero ends the hold.
enum AdalineResult adaline_hold_microphone(struct AdalineMicrophone *microphone,
                                           float early_ms);

// Serializes the learned echo paths, for the `state` of a later call, and sets `size` to its size. If that is
// more than `capacity`, it writes nothing and returns `ADALINE_RESULT_TOO_SMALL`. To ask for the size alone, pass a
// null `state` and a capacity of zero, which succeeds. It allocates.
enum AdalineResult adaline_save_state(const struct AdalineMicrophone *microphone,
                                      uint8_t *state,
                                      size_t capacity,
                                      size_t *size);

// Returns to the state of a new call: discards the filters and all pending audio. It allocates.
enum AdalineResult adaline_reset(struct AdalineMicrophone *microphone);

// Frees this half. Like `free`, it accepts null.
void adaline_free_microphone(struct AdalineMicrophone *microphone);

// Passes the render signal as it is played, before the capture audio of the same time is processed. `count`
// is in samples of all channels, up to a second of them. Full scale is 1. It never allocates or blocks.
enum AdalineResult adaline_play_f32(struct AdalineSpeaker *speaker, const float *samples, size_t count);

// `adaline_play_f32` for 16-bit samples.
enum AdalineResult adaline_play_i16(struct AdalineSpeaker *speaker, const int16_t *samples, size_t count);

// Appends render audio that will be played after all pending audio. It may arrive faster than real time, and up to
// 600 s may be pending. It allocates.
enum AdalineResult adaline_queue_f32(struct AdalineSpeaker *speaker,
                                     const float *samples,
                                     size_t count);

// `adaline_queue_f32` for 16-bit samples.
enum AdalineResult adaline_queue_i16(struct AdalineSpeaker *speaker, const int16_t *samples, size_t count);

// Discards all render audio that has not been played, as on barge-in. Up to 0.5 s more of the queue is still cancelled
// if the player had buffered it.
enum AdalineResult adaline_clear(struct AdalineSpeaker *speaker);

// Writes the estimated duration of the render audio that has not been played yet.
enum AdalineResult adaline_queued_s(const struct AdalineSpeaker *speaker, double *seconds);

// Frees this half. Like `free`, it accepts null.
void adaline_free_speaker(struct AdalineSpeaker *speaker);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ADALINE_H */
