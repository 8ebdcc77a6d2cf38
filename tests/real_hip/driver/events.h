// Events, on which ROCr's threads sleep until a GPU has something to say.
#pragma once

#include <linux/kfd_ioctl.h>

#include "machine.h"

namespace driver {

int create_event(kfd_ioctl_create_event_args& request);
int destroy_event(kfd_ioctl_destroy_event_args& request);
int set_event(kfd_ioctl_set_event_args& request);
int wait_for_events(kfd_ioctl_wait_events_args& request);

// Sets each event whose mailbox a GPU has written.
void interrupt();
void report_memory_fault(const Gpu& gpu);

}  // namespace driver
