/*
 * analyze.h
 *		The wrapper's part in ANALYZE.
 */
#ifndef CED_ANALYZE_H
#define CED_ANALYZE_H

#include "foreign/fdwapi.h"

extern bool ced_analyze_table(Relation rel, AcquireSampleRowsFunc *sample, BlockNumber *pages);

#endif
