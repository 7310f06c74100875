/* Stands in for CUDA's driver. FAKE_CUDA has a hexadecimal digit for each GPU, fastest first, which fills its UUID. */
#include <stdlib.h>
#include <string.h>

int cuInit(unsigned flags) { return !getenv("FAKE_CUDA") || getenv("CUDA_VISIBLE_DEVICES") ? 100 : 0; }
int cuDeviceGetCount(int *count) { return *count = strlen(getenv("FAKE_CUDA")), 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }

int cuDeviceGetUuid_v2(char *uuid, int device) {
    char digit[] = {getenv("FAKE_CUDA")[device], 0};
    memset(uuid, 0x11 * strtol(digit, NULL, 16), 16);
    return 0;
}
