/*
 * recipe.h
 *		A segment as its rows and layout, from which the cloud writes the same bytes.
 */
#ifndef CED_RECIPE_H
#define CED_RECIPE_H

#include "store/segment_set.h"

/* NULL if that would save little, or if the table's present layout does not give those bytes. */
extern Ced__Merge *ced_recipe_of(const char *table_name, const CedSegmentInfo *segment,
								 const Ced__Description *description, Snapshot snapshot);

#endif
