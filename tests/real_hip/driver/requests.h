// The ioctls of /dev/kfd.
#pragma once

namespace driver {

// Returns 0, or a value for `errno`.
int answer(unsigned long request, void* arguments);

}  // namespace driver
