#include "base/memory.h"

#include <arrow/memory_pool.h>
#include <malloc.h>

namespace tidegate {

void return_freed_memory() {
  arrow::default_memory_pool()->ReleaseUnused();
  ::malloc_trim(0);
}

}  // namespace tidegate
