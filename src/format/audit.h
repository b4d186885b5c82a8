/*
 * audit.h
 *		Checks that a stranger's segment tells the truth about its own rows.
 */
#ifndef CED_AUDIT_H
#define CED_AUDIT_H

#include "format/segment.h"

/* Raises an error unless its statistics, series index and locators are those of its values. */
extern void ced_segment_audit(const CedSegment *segment);

#endif
