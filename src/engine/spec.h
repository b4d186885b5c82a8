/*
 * spec.h
 *		The check of a ScanSpec that the engine relies on, and what else it shows at a glance.
 */
#ifndef CED_SPEC_H
#define CED_SPEC_H

#include "engine/scope.h"

/* NULL if this server can run a spec that came from elsewhere; else the reason. */
extern const char *ced_spec_problem(const Ced__ScanSpec *spec);

/* Whether the spec has trends, whose groups come in pieces: its last key tells those apart. */
static inline bool
ced_spec_has_pieces(const Ced__ScanSpec *spec)
{
	return spec->n_keys > 0 && spec->keys[spec->n_keys - 1]->by_chunk;
}

/* Bounds on the time of every row that the spec's filter selects. */
extern void ced_spec_time_bounds(const Ced__ScanSpec *spec, int64 *low, int64 *high);

/* Whether those bounds are all that the filter asks of a row's time. */
extern bool ced_spec_only_bounds_time(const Ced__ScanSpec *spec);

#endif
