/*
 * The HAL of the ATSAM4S2A of the CWHUSKY. The core runs straight from the scope's clock with no
 * wait states. UART0 receives on PA9 and sends on PA10, and the trigger is PA7.
 *
 * Registers have the data sheet's names. PMC and CKGR control the clocks, EEFC the flash, WDT the
 * watchdog, and PIOA the pins.
 */
#include "registers.h"

#define VTOR REGISTER(0xe000ed08)
#define WDT_MR REGISTER(0x400e1454)
#define EEFC_FMR REGISTER(0x400e0a00)
#define PMC_PCER0 REGISTER(0x400e0410)
#define CKGR_MOR REGISTER(0x400e0420)
#define PMC_MCKR REGISTER(0x400e0430)
#define PMC_SR REGISTER(0x400e0468)
#define PMC_WPMR REGISTER(0x400e04e4)
#define PIOA_PER REGISTER(0x400e0e00)
#define PIOA_PDR REGISTER(0x400e0e04)
#define PIOA_OER REGISTER(0x400e0e10)
#define PIOA_SODR REGISTER(0x400e0e30)
#define PIOA_CODR REGISTER(0x400e0e34)
#define PIOA_PUER REGISTER(0x400e0e64)
#define PIOA_ABCDSR1 REGISTER(0x400e0e70)
#define PIOA_ABCDSR2 REGISTER(0x400e0e74)
#define UART0_CR REGISTER(0x400e0600)
#define UART0_MR REGISTER(0x400e0604)
#define UART0_SR REGISTER(0x400e0614)
#define UART0_RHR REGISTER(0x400e0618)
#define UART0_THR REGISTER(0x400e061c)
#define UART0_BRGR REGISTER(0x400e0620)

/* For VTOR, WDT_MR and PMC_WPMR. The last takes the password "PMC", in ASCII. */
enum { FLASH_START = 0x00400000, WATCHDOG_OFF = 0x8000, UNPROTECT = 0x504d4300 };
/* CKGR_MOR, which ignores a write without the KEY. */
enum { CRYSTAL = 1, BYPASS = 2, SELECT = 1 << 24, KEY_FIELD = 0xff << 16, KEY = 0x37 << 16 };
/* PMC_MCKR. */
enum { SOURCE_FIELD = 3, SLOW = 0, MAIN = 1, PRESCALER_FIELD = 7 << 4 };
/* Two bits of PMC_SR, and two of PMC_PCER0. */
enum { MCKRDY = 1 << 3, MOSCSELS = 1 << 16, UART0_ENABLE = 1 << 8, PIOA_ENABLE = 1 << 11 };
/* The pins of port A. */
enum { RX = 1 << 9, TX = 1 << 10, TRIGGER = 1 << 7 };
/* UART0_CR, where RESET_UART resets and disables both directions, and then UART0_MR. */
enum { RESET_UART = 0xac, START_UART = 0x50, CLEAR_ERRORS = 0x100, NO_PARITY = 0x800 };
/* UART0_SR: a byte has come, and there is room to send one. */
enum { RXRDY = 1, TXRDY = 2 };

static int set_master_clock(uint32_t field, uint32_t value)
{
    PMC_MCKR = (PMC_MCKR & ~field) | value;
    return wait_for(&PMC_SR, MCKRDY, MCKRDY);
}

/* The core waits on the slow clock while the main one changes its source. */
static int use_scope_clock(void)
{
    PMC_WPMR = UNPROTECT;
    EEFC_FMR = 5 << 8; /* wait states */
    set_master_clock(SOURCE_FIELD, SLOW);
    uint32_t oscillators = (CKGR_MOR & ~(uint32_t)(KEY_FIELD | CRYSTAL | SELECT)) | KEY;
    CKGR_MOR = oscillators | BYPASS | SELECT;
    int switched = wait_for(&PMC_SR, MOSCSELS, MOSCSELS);
    if (!switched)
        CKGR_MOR = oscillators;
    switched &= set_master_clock(SOURCE_FIELD, MAIN);
    switched &= set_master_clock(PRESCALER_FIELD, 0);
    EEFC_FMR = 0; /* this also stops the loop optimisation, which misaligns traces */
    return switched;
}

unsigned hal_init(void)
{
    WDT_MR = WATCHDOG_OFF;
    VTOR = FLASH_START;
    int switched = use_scope_clock();

    PMC_PCER0 = UART0_ENABLE | PIOA_ENABLE;
    PIOA_ABCDSR1 &= ~(uint32_t)(RX | TX); /* peripheral A */
    PIOA_ABCDSR2 &= ~(uint32_t)(RX | TX);
    PIOA_PDR = RX | TX;
    PIOA_PUER = RX;
    PIOA_CODR = TRIGGER;
    PIOA_OER = TRIGGER;
    PIOA_PER = TRIGGER;

    UART0_CR = RESET_UART;
    UART0_BRGR = SCOPE_HZ / (16 * BAUD); /* a bit lasts 16 ticks of the UART's clock */
    UART0_MR = NO_PARITY;
    UART0_CR = START_UART;
    return switched ? HAL_SCOPE_CLOCK : 0;
}

int hal_read(void)
{
    if (wait_for(&UART0_SR, RXRDY, RXRDY))
        return (uint8_t)UART0_RHR;
    UART0_CR = CLEAR_ERRORS;
    return -1;
}

void hal_write(uint8_t byte)
{
    if (wait_for(&UART0_SR, TXRDY, TXRDY))
        UART0_THR = byte;
}

void hal_trigger_high(void)
{
    PIOA_SODR = TRIGGER;
}

void hal_trigger_low(void)
{
    PIOA_CODR = TRIGGER;
}
