/* The measured calls and the trigger around them. */
#include "../hal/hal.h"
#include "harness.h"

request masklab_request;
uint32_t masklab_rejected;

__attribute__((noinline, used)) void masklab_execute(void)
{
    uint32_t span = masklab_request.span;
    routine *operation = masklab_request.decrypt ? masklab_inverse : masklab_target;

    masklab_rejected = 0;
    if (span != SPAN_CIPHER)
        hal_trigger_high();
    if (masklab_key_schedule)
        masklab_call(masklab_key_schedule);
    if (span == SPAN_KEY_SCHEDULE)
        hal_trigger_low();
    if (span == SPAN_CIPHER)
        hal_trigger_high();
    masklab_call(operation);
    hal_trigger_low();
}
