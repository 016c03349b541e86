#pragma once

namespace tidegate {

// Both allocators keep what a thread has freed for that thread, while the next work may run on another.
void return_freed_memory();

}  // namespace tidegate
