// Microseconds for 10 ms of a call from C, as chunks.py times it from Python. The files are raw 16-bit mono.
//
//     cc -O2 chunks.c $(pkg-config --cflags --libs adaline) -o chunks && ./chunks MIC SPEAKER RATE

#include <adaline.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CONCURRENT_CALLS = 200, CONCURRENT_CHUNKS = 1400, MAX_CHUNK_SAMPLES = 960 };

static void check_result(AdalineResult result) {
    if (result != ADALINE_RESULT_OK) {
        fprintf(stderr, "%s\n", adaline_error_message());
        exit(1);
    }
}

// Processes the calls in round-robin order, to the end of the files or for `max_chunks` chunks.
static double measure_microseconds(FILE *mic, FILE *speaker, uint32_t rate, int calls, long max_chunks) {
    AdalineConfig config = adaline_config(rate);
    AdalineSpeaker *speakers[CONCURRENT_CALLS];
    AdalineMicrophone *microphones[CONCURRENT_CALLS];
    for (int call = 0; call < calls; call++) {
        check_result(adaline_new(&config, &speakers[call], &microphones[call]));
    }
    rewind(mic);
    rewind(speaker);
    int16_t capture[MAX_CHUNK_SAMPLES], render[MAX_CHUNK_SAMPLES], output[MAX_CHUNK_SAMPLES];
    size_t size = rate / 100;
    long chunks = 0;
    clock_t start = clock();
    while (chunks != max_chunks && fread(capture, 2 * size, 1, mic) && fread(render, 2 * size, 1, speaker)) {
        for (int call = 0; call < calls; call++) {
            check_result(adaline_play_i16(speakers[call], render, size));
            check_result(adaline_process_i16(microphones[call], capture, output, size));
        }
        chunks++;
    }
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    for (int call = 0; call < calls; call++) {
        adaline_free_speaker(speakers[call]);
        adaline_free_microphone(microphones[call]);
    }
    return 1e6 * seconds / chunks / calls;
}

int main(int argc, char **argv) {
    FILE *mic = argc == 4 ? fopen(argv[1], "rb") : NULL, *speaker = mic ? fopen(argv[2], "rb") : NULL;
    if (!speaker) {
        fprintf(stderr, "usage: %s MIC SPEAKER RATE, with files that can be read\n", argv[0]);
        return 2;
    }
    uint32_t rate = atoi(argv[3]);
    double single_us = 1e9;
    for (int run = 0; run < 3; run++) {
        double time = measure_microseconds(mic, speaker, rate, 1, -1);
        single_us = time < single_us ? time : single_us;
    }
    double concurrent_us = measure_microseconds(mic, speaker, rate, CONCURRENT_CALLS, CONCURRENT_CHUNKS);
    printf("| C | %.1f | %.1f | %.0f |\n", single_us, concurrent_us, 1e4 / concurrent_us);
    return 0;
}
