//===- Context.cpp - A device, its memory and its error flag --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Context.h"
#include "Support.h"

using namespace vortex;

Context::Context(const VortexContextOptions &options) {
  if (options.device == VORTEX_DEVICE_CPU)
    device = createCpuDevice(options.threads);
  else if (options.device == VORTEX_DEVICE_CUDA)
    device = createCudaDevice(options.ordinal);
  else
    refuse("unknown device kind ", options.device);
}

static std::string describeFault(abi::Fault fault, int64_t value) {
  switch (fault) {
  case abi::Fault::PageOutsidePool:
    return concat("page id ", value, " is outside the pool");
  case abi::Fault::FallingIndptr:
    return concat("indptr falls, or is negative, at row ", value);
  case abi::Fault::BadLastPageLen:
    return concat("last_page_len of row ", value,
                  " is not between 1 and the page size");
  case abi::Fault::PastCapacity:
    return concat("position ", value,
                  " is past the capacity of the table, which is the least of "
                  "its indices, its profile and its ragged tensors");
  case abi::Fault::NotASelection:
    return concat("row ", value,
                  " of an operand of a union is not a selection from that row "
                  "of its table, in position order");
  }
  return "unknown fault";
}

void Context::check() {
  int64_t *status = device->getFacts().hostStatus;
  std::string faults;
  for (int64_t fault = 0; fault < abi::kNumFaults; ++fault) {
    if (__atomic_load_n(&status[fault], __ATOMIC_RELAXED) == 0)
      continue;
    int64_t word = __atomic_exchange_n(&status[fault], 0, __ATOMIC_RELAXED);
    if (word == 0)
      continue;
    if (!faults.empty())
      faults += "; ";
    faults += describeFault(static_cast<abi::Fault>(fault), word >> 1);
  }
  if (!faults.empty())
    refuseData("a kernel found bad data: ", faults);
}

Buffer::Buffer(std::shared_ptr<Context> context, int64_t bytes)
    : context(std::move(context)), bytes(bytes) {
  checkRange(bytes, 0, INT64_MAX, "the size of a buffer");
  if (bytes > 0)
    data = static_cast<char *>(getDevice().allocate(bytes));
  this->context->heldBytes += bytes;
}

Buffer::~Buffer() {
  if (data)
    getDevice().deallocate(data, bytes);
  context->heldBytes -= bytes;
}

void Buffer::checkCopy(int64_t offset, const void *host, int64_t length) const {
  if (offset < 0 || length < 0 || offset > bytes || length > bytes - offset)
    refuse("a copy of ", length, " bytes at offset ", offset,
           " is outside a buffer of ", bytes, " bytes");
  if (length > 0 && !host)
    refuse("the host address of a copy is null");
}

void Buffer::write(int64_t offset, const void *source, int64_t length,
                   Stream stream) {
  checkCopy(offset, source, length);
  if (length > 0)
    getDevice().write(data + offset, source, length, stream);
}

void Buffer::read(int64_t offset, void *destination, int64_t length,
                  Stream stream) const {
  checkCopy(offset, destination, length);
  if (length > 0)
    getDevice().read(destination, data + offset, length, stream);
}
