// Removes a speaker's echo from a microphone. All three files are raw 16-bit mono at 16 kHz.
//
//     cc example.c $(pkg-config --cflags --libs adaline) -o example
//     ./example MIC SPEAKER OUT

#include <adaline.h>
#include <stdio.h>
#include <stdlib.h>

enum { RATE = 16000, CHUNK = 160 };

static void check(AdalineResult result) {
    if (result != ADALINE_RESULT_OK) {
        fprintf(stderr, "%s\n", adaline_error_message());
        exit(1);
    }
}

static void check_file(bool is_ok, const char *path) {
    if (!is_ok) {
        perror(path);
        exit(1);
    }
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    check_file(file != NULL, path);
    return file;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s MIC SPEAKER OUT\n", argv[0]);
        return 2;
    }
    FILE *mic_file = open_file(argv[1], "rb"), *speaker_file = open_file(argv[2], "rb");
    FILE *out_file = open_file(argv[3], "wb");

    AdalineConfig config = adaline_config(RATE);
    AdalineSpeaker *speaker;
    AdalineMicrophone *microphone;
    AdalineStats stats;
    check(adaline_new(&config, &speaker, &microphone));
    check(adaline_stats(microphone, &stats));

    // To compensate for the latency, the start of the output is skipped, and its end is flushed with silence.
    size_t skip_count = stats.latency_frames, pending_count = 0;
    do {
        int16_t render[CHUNK] = {0}, capture[CHUNK] = {0};
        size_t count = fread(render, sizeof *render, CHUNK, speaker_file);
        pending_count += fread(capture, sizeof *capture, CHUNK, mic_file);
        check_file(!ferror(mic_file), argv[1]);
        check_file(!ferror(speaker_file), argv[2]);

        check(adaline_play_i16(speaker, render, count));
        check(adaline_process_i16(microphone, capture, capture, CHUNK));

        size_t skipped = skip_count < CHUNK ? skip_count : (size_t)CHUNK;
        count = CHUNK - skipped < pending_count ? CHUNK - skipped : pending_count;
        check_file(fwrite(capture + skipped, sizeof *capture, count, out_file) == count, argv[3]);
        skip_count -= skipped;
        pending_count -= count;
    } while (pending_count > 0);
    check_file(fclose(out_file) == 0, argv[3]);

    check(adaline_stats(microphone, &stats));
    printf("%s; %.0f dB removed\n", stats.message, stats.removed_db);
    adaline_free_speaker(speaker);
    adaline_free_microphone(microphone);
    fclose(mic_file);
    fclose(speaker_file);
    return 0;
}
