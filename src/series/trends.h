/*
 * trends.h
 *		The values of ced.increase(), ced.time_weighted_avg() and ced.duration().
 */
#ifndef CED_TRENDS_H
#define CED_TRENDS_H

#include "engine/trend.h"

/* For a trend that has readings. */
extern Datum ced_trend_value(Ced__Aggregate__Op op, const CedTrend *trend, Oid time_type);

#endif
