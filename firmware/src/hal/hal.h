/*
 * The hardware abstraction layer (HAL): what each board provides to the harness. The build defines
 * BAUD. No function here waits without a bound.
 */
#ifndef HAL_H
#define HAL_H

#include <stddef.h>
#include <stdint.h>

/* Flags: the core runs from the scope's clock, and the chip has a random generator. */
enum { HAL_SCOPE_CLOCK = 1, HAL_HAS_GENERATOR = 2 };

/* Sets up the clock, the serial port and the trigger pin. Returns those of the flags that hold. */
unsigned hal_init(void);

/* A byte from the host, or -1 if none comes within some tens of milliseconds. */
int hal_read(void);
void hal_write(uint8_t byte);

void hal_trigger_high(void);
void hal_trigger_low(void);

/* The cycles of the trigger since the last call, on a board whose scope cannot count them, or 0. */
uint32_t hal_take_trigger_cycles(void);

/* Fills `words` from the chip's random generator. Returns 0 if it has none, or if that fails. */
int hal_random(uint32_t *words, size_t count);

/* Starts that generator, if there is one, and leaves it running for code that reads it itself. */
void hal_start_random(void);

/* Prepares RAM, and calls the harness's entry point. Neither returns. */
void masklab_reset(void);
void masklab_main(void);

#endif
