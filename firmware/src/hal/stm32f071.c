/* The HAL of the STM32F071 of the CW308_STM32F0. */
#include "stm32f0_f3.h"

enum { AF_USART1 = 1, TRIGGER_PIN = 12 };

#include "stm32.h"
#include "stm32_trigger.h"

unsigned hal_init(void)
{
    return stm32_init();
}
