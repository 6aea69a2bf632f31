/* What isotune's own kernels would find on the stand-in GPU. */

#include <unistd.h>

#include "twins.h"

/* In nanoseconds. A context whose last kernel ended this recently is taken to have more queued. */
enum { TIME_SLICE = 2000000, RECENTLY = 20000000 };

enum ending isotune_hold(const struct launch *launch) {
    return launch->arguments[0].size < 2 * sizeof(uint32_t) ? OUT_OF_BOUNDS : HOLDING;
}

enum ending isotune_gap(const struct launch *launch) {
    if (launch->arguments[0].size < sizeof(uint64_t)) return OUT_OF_BOUNDS;
    usleep((useconds_t)(launch->scalars[1] / 1000));
    uint64_t longest = launch->gpu->conditions.own_gap;
    EACH_STRANGER(stranger, launch->gpu) {
        if (stranger->gap > longest) longest = stranger->gap;
    }
    EACH_CONTEXT(other, launch->gpu) {
        uint64_t active_at = other->active_at;
        bool busy = active_at == RUNNING || now() < active_at + RECENTLY;
        if (other != launch->record && busy && is_live(other) && longest < TIME_SLICE)
            longest = TIME_SLICE;
    }
    *(uint64_t *)launch->arguments[0].data = longest;
    return FINISHED;
}

/* Ten cycles a step. */
enum ending isotune_reference(const struct launch *launch) {
    if (launch->arguments[0].size < 3 * sizeof(uint32_t)) return OUT_OF_BOUNDS;
    unsigned megahertz = launch->gpu->conditions.clock;
    *launch->lasts = launch->scalars[1] * 10 * 1000 / (megahertz ?: 1);
    *(uint64_t *)launch->arguments[0].data = *launch->lasts;
    return FINISHED;
}
