/*
 * The HAL of the STM32F030 of the CWNANO. That scope cannot measure the trigger, so SysTick, the
 * core's 24-bit timer, runs during it.
 */
#include "stm32f0_f3.h"

enum { AF_USART1 = 1, TRIGGER_PIN = 7 };

#include "stm32.h"

/* SysTick's control, reload value and current value. */
#define SYST_CSR REGISTER(0xe000e010)
#define SYST_RVR REGISTER(0xe000e014)
#define SYST_CVR REGISTER(0xe000e018)
enum { COUNTING = 1, CORE_CLOCK = 4, COUNTER_MASK = 0xffffff };

unsigned hal_init(void)
{
    SYST_RVR = COUNTER_MASK;
    SYST_CVR = 0;
    return stm32_init();
}

void hal_trigger_high(void)
{
    SYST_CSR = CORE_CLOCK | COUNTING;
    set_trigger(1);
}

void hal_trigger_low(void)
{
    set_trigger(0);
    SYST_CSR = CORE_CLOCK;
}

/* It counts down, and from zero every time, so that it draws the same power in every trace. */
uint32_t hal_take_trigger_cycles(void)
{
    uint32_t cycles = (0 - SYST_CVR) & COUNTER_MASK;
    SYST_CVR = 0;
    return cycles;
}
