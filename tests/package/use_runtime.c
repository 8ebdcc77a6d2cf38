/* `pixi run test-package` builds this against the installed libflydsl. */
#include <flydsl_runtime.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  flydsl_driver* driver;
  flydsl_driver_info info;
  if (flydsl_abi_version() != FLYDSL_ABI_VERSION) return 1;
  if (flydsl_driver_open("/no/such/library", &driver, &info) != FLYDSL_DEVICE_ERROR) return 2;
  if (strstr(flydsl_last_error(), "/no/such/library") == NULL) return 3;
  printf("The header and the library agree on ABI version %d.\n", FLYDSL_ABI_VERSION);
  return 0;
}
