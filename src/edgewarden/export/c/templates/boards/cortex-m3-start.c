#include <stdint.h>

extern uint32_t data_image[], data_start[], data_end[], bss_end[], stack_top[];
int main(void);

void reset(void)
{
    const uint32_t *from = data_image;
    volatile uint32_t *to = data_start; /* volatile, or the loops become library calls */
    while (to < data_end) *to++ = *from++;
    while (to < bss_end) *to++ = 0;
    main();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*start)(void);
} vectors = {stack_top, reset};
