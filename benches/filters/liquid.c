/* Runs liquid-dsp's equalizers over a whole signal, so that peers.py times no Python code. */
#include <liquid/liquid.h>

void run_normalized(eqlms_rrrf filter, const float *input, const float *desired, int count) {
    for (int n = 0; n < count; n++) {
        float output;
        eqlms_rrrf_push(filter, input[n]);
        eqlms_rrrf_execute(filter, &output);
        eqlms_rrrf_step(filter, desired[n], output);
    }
}

void run_rls(eqrls_rrrf filter, const float *input, const float *desired, int count) {
    for (int n = 0; n < count; n++) {
        float output;
        eqrls_rrrf_push(filter, input[n]);
        eqrls_rrrf_execute(filter, &output);
        eqrls_rrrf_step(filter, desired[n], output);
    }
}
