/*
 * range_coder.h
 *		Numbers in about as many bits as they tell, with no table to send ahead.
 *
 * The same calls write and read, so a format that uses them is spelled out only once.
 */
#ifndef CED_RANGE_CODER_H
#define CED_RANGE_CODER_H

#include "format/cursor.h"

/* How likely a bit is to be set, learned from those before.  Zeros mean that nothing is known. */
typedef struct CedOdds
{
	int16 lean; /* from the middle, in 65,536ths */
	uint8 seen;
} CedOdds;

/* The same for the widths of numbers */
typedef struct CedWidthOdds
{
	CedOdds nodes[128];
} CedWidthOdds;

typedef struct CedRangeCoder
{
	StringInfo out; /* NULL for a reader */
	CedCursor in;
	uint32 low;
	uint32 high;
	uint32 point; /* the reader's, between the two */
} CedRangeCoder;

extern CedRangeCoder ced_range_writer(StringInfo out);
extern void ced_range_finish(CedRangeCoder *writer);

/* Any bytes give some numbers, and go on doing so past their end. */
extern CedRangeCoder ced_range_reader(CedCursor in);

/* A writer returns what it is given, and a reader what was written. */
extern bool ced_range_bit(CedRangeCoder *coder, CedOdds *odds, bool bit);
extern uint64 ced_range_number(CedRangeCoder *coder, CedWidthOdds *odds, uint64 number);

/* Keeps the odds as a first guess for other numbers, which soon overrule it. */
extern void ced_range_loosen(CedWidthOdds *odds);

#endif
