/* Sums an array in LANES independent accumulators, and prints its own time. unrolled_sum.toml tunes it. */
#include <stdio.h>
#include <time.h>

#define COUNT 4096
#define PASSES 1000

int main(void) {
    static double values[COUNT];
    double sums[LANES] = {0}, total = 0;
    for (int i = 0; i < COUNT; i++) values[i] = i % 7;

    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int pass = 0; pass < PASSES; pass++)
        for (int i = 0; i < COUNT; i += LANES)
            for (int lane = 0; lane < LANES; lane++) sums[lane] += values[i + lane];
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    clock_gettime(CLOCK_MONOTONIC, &end);

    double seconds = (end.tv_sec - start.tv_sec) + 1e-9 * (end.tv_nsec - start.tv_nsec);
    printf("{\"seconds\": %.9f, \"total\": %.0f}\n", seconds, total);
    return 0;
}
