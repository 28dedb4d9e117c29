/* What each board provides. */
#ifndef HAL_H
#define HAL_H

#include <stdint.h>

/* Switches to the scope's clock and sets up the serial port and the trigger pin. */
void hal_init(void);

/* Waits for a byte from the host. */
uint8_t hal_read(void);
void hal_write(uint8_t byte);

void hal_trigger_high(void);
void hal_trigger_low(void);

/* The harness's entry point, which the start-up code calls. It never returns. */
void masklab_main(void);

#endif
