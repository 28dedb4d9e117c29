/* The HAL of the STM32F303 of the CWLITEARM and the CW308_STM32F3. */
#include "stm32f0_f3.h"

enum { AF_USART1 = 7, TRIGGER_PIN = 12 };

#include "stm32.h"
#include "stm32_trigger.h"

unsigned hal_init(void)
{
    return stm32_init();
}
