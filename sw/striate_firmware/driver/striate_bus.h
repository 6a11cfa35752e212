/* Register access and status codes, which all of Striate's drivers share.
 *
 * The drivers need C99 and no library, allocate nothing, and have no global state. MIT licence.
 */
#ifndef STRIATE_BUS_H
#define STRIATE_BUS_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The value of a field of a register, such as STRIATE_GET_FIELD(word, STRIATE_DECISION_ENTRY). */
#define STRIATE_GET_FIELD(word, field) (((word) & field##_MASK) >> field##_LSB)

/* Access to one core. An address is a byte offset, and the words have consecutive addresses. */
typedef struct {
    void *context;
    void (*read_words)(void *context, uint32_t address, uint32_t *words, uint32_t count);
    void (*write_words)(void *context, uint32_t address, const uint32_t *words, uint32_t count);
    /* Waits until `irq` is high, or bit 0 of STRIATE_IRQ_STATUS. Returns false on a timeout, which
     * must exceed 10 million of the SoC's cycles. The driver clears the interrupt. A video core has
     * no interrupt, so this may be NULL. */
    bool (*wait_for_interrupt)(void *context);
} striate_bus;

typedef enum {
    STRIATE_OK,
    STRIATE_WRONG_HARDWARE, /* the identifier, the version or a build parameter does not match */
    STRIATE_INVALID_FRAME,  /* an image's size or pixel values are not supported */
    STRIATE_TIMEOUT,        /* the hardware did not finish, and any job was aborted */
    STRIATE_INVALID_DATA,   /* the data is of another kind, misaligned, truncated or corrupt */
    STRIATE_WRONG_VERSION,  /* the data has another layout version: export it again */
    STRIATE_UNKNOWN_PLANE,  /* the program has no input or output with that name */
    STRIATE_NOT_SETTLED,    /* a template reached its step limit, or a loop its iteration limit */
    STRIATE_OVERFLOW,       /* a state exceeded its range, so the outputs would be wrong */
    STRIATE_TOO_MANY_ENTRIES /* the associative memory is too small to search this gallery */
} striate_status;

static inline uint32_t striate_read_word(const striate_bus *bus, uint32_t address) {
    uint32_t word;
    bus->read_words(bus->context, address, &word, 1);
    return word;
}

static inline void striate_write_word(const striate_bus *bus, uint32_t address, uint32_t word) {
    bus->write_words(bus->context, address, &word, 1);
}

/* Each run of `writes` is a word count, an address and the words. A count of 0 ends the runs. */
static inline void striate_apply_writes(const striate_bus *bus, const uint32_t *writes) {
    for (; writes[0]; writes += 2 + writes[0]) {
        bus->write_words(bus->context, writes[1], &writes[2], writes[0]);
    }
}

/* The callbacks for a core in the CPU's uncached address space. `context` is its base address. */
static inline void striate_read_mapped_words(void *context, uint32_t address, uint32_t *words,
                                             uint32_t count) {
    const volatile uint32_t *source = (const volatile uint32_t *)context + address / 4;
    for (uint32_t index = 0; index < count; ++index) words[index] = source[index];
}

static inline void striate_write_mapped_words(void *context, uint32_t address,
                                              const uint32_t *words, uint32_t count) {
    volatile uint32_t *destination = (volatile uint32_t *)context + address / 4;
    for (uint32_t index = 0; index < count; ++index) destination[index] = words[index];
}

#ifdef __cplusplus
}
#endif
#endif
