/*
 * ranges.h
 *		The keys for which a comparison with a constant comes out a given way.
 */
#ifndef CED_RANGES_H
#define CED_RANGES_H

#include "lib/stringinfo.h"

#include "plan/spec_builder.h"

#define CED_WITHIN 8

/* Whether values of the first type can be compared with a constant of the second. */
extern bool ced_ranges_support(Oid type, Oid constant_type);

/*
 * Appends pairs of int64 bounds to "ranges".  "outcomes" is as in a Predicate, or
 * CED_WITHIN for a constant that is a range or a multirange.
 */
extern void ced_ranges_add(StringInfo ranges, Oid type, CedDigits digits, uint32 outcomes,
						   Oid constant_type, Datum constant);

/* Gives the predicate the union of the ranges, or all other keys. */
extern void ced_ranges_finish(StringInfo ranges, bool complement, Ced__Predicate *predicate);

#endif
