/* The HAL of the STM32F405 or F415 of the CW308_STM32F4, with its random generator. */
#define RCC_CR REGISTER(0x40023800)
#define RCC_PLLCFGR REGISTER(0x40023804)
#define RCC_CFGR REGISTER(0x40023808)
#define RCC_AHBENR REGISTER(0x40023830)
#define RCC_AHB2ENR REGISTER(0x40023834)
#define RCC_APB2ENR REGISTER(0x40023844)
#define GPIOA 0x40020000
#define USART1_STATUS REGISTER(0x40011000)
#define USART1_RECEIVED REGISTER(0x40011004)
#define USART1_TO_SEND REGISTER(0x40011004)
#define USART1_BRR REGISTER(0x40011008)
#define USART1_CR1 REGISTER(0x4001100c)
#define RNG_CR REGISTER(0x50060800)
#define RNG_SR REGISTER(0x50060804)
#define RNG_DR REGISTER(0x50060808)

#define INTERNAL_HZ 16000000
enum { GPIOA_ENABLE = 1 << 0, USART1_ENABLE = 1 << 4, RNG_ENABLE = 1 << 6, UE = 1 << 13 };
enum { AF_USART1 = 7, TRIGGER_PIN = 12 };
/* Two bits of RCC_CR, one of RNG_CR, and those of RNG_SR. ERRORS are the clock's and the seed's. */
enum { PLLON = 1 << 24, PLLRDY = 1 << 25, RNGEN = 1 << 2, READY = 1, ERRORS = 6 };
/* NewAE's own setting: from the scope's clock, M = 12, N = 196, P = 4 and Q = 7. */
enum { PLL_FIELDS = 0x0f437fff, PLL_SETTING = 0x0741310c };

#include "stm32.h"
#include "stm32_trigger.h"

unsigned hal_init(void)
{
    return stm32_init() | HAL_HAS_GENERATOR;
}

/*
 * Reads `count` random words, or returns 0. A word that repeats means that the source is stuck, so
 * one more is read at the start, only to be compared with the next.
 */
static int draw(uint32_t *words, size_t count)
{
    uint32_t previous = 0;
    for (size_t i = 0; i <= count; i++) {
        if (!wait_for(&RNG_SR, READY | ERRORS, READY))
            return 0;
        uint32_t word = RNG_DR;
        if (i && word == previous)
            return 0;
        if (i)
            words[i - 1] = word;
        previous = word;
    }
    return 1;
}

/* The generator runs from the PLL. Returns whether that has locked. */
static inline __attribute__((always_inline)) int start(void)
{
    RCC_PLLCFGR = (RCC_PLLCFGR & ~(uint32_t)PLL_FIELDS) | PLL_SETTING;
    RCC_CR |= PLLON;
    RCC_AHB2ENR |= RNG_ENABLE;
    int is_locked = wait_for(&RCC_CR, PLLRDY, PLLRDY);
    RNG_CR = RNGEN;
    return is_locked;
}

void hal_start_random(void)
{
    if (!(RCC_CR & PLLON))
        start();
}

/* The generator and the PLL are stopped again, since they would add noise to traces. */
int hal_random(uint32_t *words, size_t count)
{
    int drawn = start() && draw(words, count);
    RNG_CR = 0;
    RCC_AHB2ENR &= ~(uint32_t)RNG_ENABLE;
    RCC_CR &= ~(uint32_t)PLLON;
    return drawn;
}
