// A libcupti.so.13 for the fake driver, with one subscriber at most.
#include "fake_driver.hpp"
// After fake_driver.hpp, which decides how cuda.h is read.
#include <cupti_callbacks.h>
#include <cupti_driver_cbid.h>

#include <bitset>

namespace {

CUpti_CallbackFunc subscriber = nullptr;
std::bitset<CUPTI_DRIVER_TRACE_CBID_SIZE> enabled;

void trace(unsigned callback, const void* parameters, CUresult* result) {
    if (!enabled[callback]) return;
    CUpti_CallbackData data{};
    data.callbackSite = result == nullptr ? CUPTI_API_ENTER : CUPTI_API_EXIT;
    data.functionParams = parameters;
    data.functionReturnValue = result;
    subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, callback, &data);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
    if (subscriber != nullptr) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    fake_set_tracer(trace);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain,
                                CUpti_CallbackId id) {
    enabled[id] = enable != 0;
    return CUPTI_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" CUptiResult cuptiFinalize() {
    fake_set_tracer(nullptr);
    return CUPTI_SUCCESS;
}
