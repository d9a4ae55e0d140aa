// Uses every function of the installed library, as C and as C++.

#include <adaline.h>
#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RATE = 16000, CHUNK = 160, LENGTH = 3 * RATE, DELAY = 640 };

static float render[LENGTH], capture[LENGTH];
static AdalineSpeaker *speaker;
static AdalineMicrophone *microphone;

static void expect_error(AdalineResult result, AdalineResult expected, const char *substring) {
    assert(result == expected);
    assert(strstr(adaline_error_message(), substring));
}

static void expect_ok(AdalineResult result) { assert(result == ADALINE_RESULT_OK); }

// Runs a call of `length` samples, and returns the ERLE of its second half in dB.
static double run_call(int length, bool is_queued) {
    double before = 0, after = 1e-20;
    float clean[CHUNK];
    if (is_queued) expect_ok(adaline_queue_f32(speaker, render, LENGTH));
    for (int start = 0; start < length; start += CHUNK) {
        if (!is_queued) expect_ok(adaline_play_f32(speaker, render + start, CHUNK));
        expect_ok(adaline_process_f32(microphone, capture + start, clean, CHUNK));
        for (int i = 0; i < CHUNK && 2 * start >= length; i++) {
            before += capture[start + i] * capture[start + i];
            after += clean[i] * clean[i];
        }
    }
    return 10 * log10(before / after);
}

static void free_halves(void) {
    adaline_free_speaker(speaker);
    adaline_free_microphone(microphone);
}

static void rejects_invalid_input(void) {
    AdalineConfig config = adaline_config(4000);
    expect_error(adaline_new(&config, &speaker, &microphone), ADALINE_RESULT_INVALID, "4000 Hz");
    assert(!speaker && !microphone);
    config = adaline_config(RATE);
    config.mode = 7;
    expect_error(adaline_new(&config, &speaker, &microphone), ADALINE_RESULT_INVALID, "mode");
    config = adaline_config(RATE);
    config.max_attenuation_db = 12;
    expect_error(adaline_new(&config, &speaker, &microphone), ADALINE_RESULT_INVALID, "denoise");
    config.mode = ADALINE_MODE_DENOISE;
    config.auto_gain = true;
    config.target_level_dbfs = 0;
    expect_error(adaline_new(&config, &speaker, &microphone), ADALINE_RESULT_INVALID, "0 dBFS");
    config = adaline_config(RATE);
    expect_error(adaline_new(NULL, &speaker, &microphone), ADALINE_RESULT_NULL_POINTER, "config");
    expect_error(adaline_new(&config, NULL, &microphone), ADALINE_RESULT_NULL_POINTER, "speaker");
    expect_error(adaline_clear(NULL), ADALINE_RESULT_NULL_POINTER, "speaker");
    expect_error(adaline_reset(NULL), ADALINE_RESULT_NULL_POINTER, "microphone");
    free_halves();

    expect_ok(adaline_new(&config, &speaker, &microphone));
    expect_error(adaline_play_i16(speaker, NULL, 1), ADALINE_RESULT_NULL_POINTER, "samples");
    expect_error(adaline_queue_i16(speaker, NULL, 1), ADALINE_RESULT_NULL_POINTER, "samples");
    expect_error(adaline_process_f32(microphone, capture, NULL, 1), ADALINE_RESULT_NULL_POINTER, "output");
    expect_error(adaline_process_f32(microphone, capture, capture, (size_t)-1), ADALINE_RESULT_INVALID, "length");
    expect_error(adaline_stats(microphone, NULL), ADALINE_RESULT_NULL_POINTER, "stats");
    expect_error(adaline_play_f32(speaker, render, RATE + 1), ADALINE_RESULT_INVALID, "queue");
    expect_error(adaline_hold_microphone(microphone, 300), ADALINE_RESULT_INVALID, "250");
    free_halves();
}

static void cancels_queues_and_starts_warm(void) {
    AdalineConfig config = adaline_config(RATE);
    AdalineStats stats;
    config.mode = ADALINE_MODE_LINEAR;
    expect_ok(adaline_new(&config, &speaker, &microphone));
    assert(run_call(LENGTH, false) > 30);
    expect_ok(adaline_stats(microphone, &stats));
    assert(stats.status == ADALINE_STATUS_CANCELLING && !strcmp(stats.message, "echo found"));
    assert(fabs(stats.delay_ms - 40) < 1 && isnan(stats.early_ms) && stats.latency_frames == 320);

    size_t size;
    expect_ok(adaline_save_state(microphone, NULL, 0, &size));
    uint8_t *state = (uint8_t *)malloc(size);
    expect_error(adaline_save_state(microphone, state, size - 1, &size), ADALINE_RESULT_TOO_SMALL, "bytes");
    expect_ok(adaline_save_state(microphone, state, size, &size));

    expect_ok(adaline_reset(microphone));
    expect_ok(adaline_stats(microphone, &stats));
    assert(!stats.echo_found);
    assert(run_call(2 * RATE, true) > 30);
    double seconds;
    expect_ok(adaline_queued_s(speaker, &seconds));
    assert(fabs(seconds - 1) < 0.05);
    expect_ok(adaline_clear(speaker));
    expect_ok(adaline_queued_s(speaker, &seconds));
    assert(seconds == 0);
    free_halves();

    config.state = state;
    config.state_size = size;
    expect_ok(adaline_new(&config, &speaker, &microphone));
    assert(run_call(RATE / 2, false) > 30);
    free_halves();
    state[size / 2] ^= 1;
    expect_error(adaline_new(&config, &speaker, &microphone), ADALINE_RESULT_INVALID, "state");
    free(state);
}

static void batch_output_equals_single_stream_output(void) {
    enum { BATCH_SIZE = 2, STREAM_COUNT = 3 };
    AdalineConfig config = adaline_config(RATE);
    AdalineSpeaker *speakers[STREAM_COUNT];
    AdalineMicrophone *microphones[STREAM_COUNT];
    float floats[STREAM_COUNT][CHUNK];
    int16_t integers[STREAM_COUNT][CHUNK];
    float *float_outputs[] = {floats[0], floats[1]};
    int16_t *integer_outputs[] = {integers[0], integers[1]};
    const int16_t *integer_inputs[] = {integers[0], integers[1]};
    for (int i = 0; i < STREAM_COUNT; i++) {
        expect_ok(adaline_new(&config, &speakers[i], &microphones[i]));
        expect_ok(adaline_queue_f32(speakers[i], render, RATE));
    }
    // The last stream runs alone, on the input of stream 1.
    for (int start = 0; start < RATE; start += 2 * CHUNK) {
        const float *inputs[] = {render + start, capture + start};
        expect_ok(adaline_process_batch_f32(microphones, inputs, float_outputs, BATCH_SIZE, CHUNK));
        expect_ok(adaline_process_f32(microphones[2], inputs[1], floats[2], CHUNK));
        assert(!memcmp(floats[1], floats[2], sizeof floats[1]));
        for (int i = 0; i < CHUNK; i++) {
            integers[0][i] = 0;
            integers[1][i] = integers[2][i] = (int16_t)(32768 * capture[start + CHUNK + i]);
        }
        expect_ok(adaline_process_batch_i16(microphones, integer_inputs, integer_outputs, BATCH_SIZE, CHUNK));
        expect_ok(adaline_process_i16(microphones[2], integers[2], integers[2], CHUNK));
        assert(!memcmp(integers[1], integers[2], sizeof integers[1]));
    }
    bool is_detected = true;
    expect_ok(adaline_speech_detected(microphones[1], &is_detected));
    assert(!is_detected);

    AdalineMicrophone *invalid[] = {microphones[0], microphones[0]};
    expect_error(adaline_process_batch_i16(invalid, integer_inputs, integer_outputs, BATCH_SIZE, CHUNK), ADALINE_RESULT_INVALID,
          "repeats");
    invalid[1] = NULL;
    expect_error(adaline_process_batch_i16(invalid, integer_inputs, integer_outputs, BATCH_SIZE, CHUNK),
          ADALINE_RESULT_NULL_POINTER, "microphones[1]");
    for (int i = 0; i < STREAM_COUNT; i++) {
        adaline_free_speaker(speakers[i]);
        adaline_free_microphone(microphones[i]);
    }
}

int main(void) {
    uint32_t random = 1;
    for (int i = 0; i < LENGTH; i++) {
        random = random * 1664525 + 1013904223;
        render[i] = (float)(random >> 16) / 65536 * 0.4f - 0.2f;
        capture[i] = i < DELAY ? 0 : 0.5f * render[i - DELAY];
    }
    rejects_invalid_input();
    cancels_queues_and_starts_warm();
    batch_output_equals_single_stream_output();
    return 0;
}
