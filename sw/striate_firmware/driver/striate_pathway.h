/* Private to the sources of the two recognisers' drivers. MIT licence. */
#ifndef STRIATE_PATHWAY_H
#define STRIATE_PATHWAY_H

#include "striate_job.h"

/* Runs the pathway up to `stage`, and returns false on a timeout. With `is_alone`, the job starts
 * from the previous one's crop or signature. */
static bool run_pathway(const striate_bus *bus, uint32_t stage, bool is_alone) {
    const uint32_t alone = is_alone ? STRIATE_JOB_ALONE_MASK : 0;
    striate_write_word(bus, STRIATE_JOB, stage << STRIATE_JOB_STAGE_LSB | alone);
    striate_write_word(bus, STRIATE_START, STRIATE_START_GO_MASK);
    if (!bus->wait_for_interrupt(bus->context)) {
        striate_stop_jobs(bus);
        return false;
    }
    striate_write_word(bus, STRIATE_IRQ_STATUS, STRIATE_IRQ_STATUS_DONE_MASK);
    return true;
}

#endif
