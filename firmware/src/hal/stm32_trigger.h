/* The trigger of an STM32 whose scope measures its length, and which so only sets the pin. */
void hal_trigger_high(void)
{
    set_trigger(1);
}

void hal_trigger_low(void)
{
    set_trigger(0);
}
