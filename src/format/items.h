/*
 * items.h
 *		Numbers in as few whole bytes as they need.  See docs/format.md.
 */
#ifndef CED_ITEMS_H
#define CED_ITEMS_H

#include "lib/stringinfo.h"

#include "format/cursor.h"
#include "format/types.h"

/* An item's first byte has its length in the low four bits, and one of these or an exponent above.
 */
#define CED_ITEM_PLAIN 14
#define CED_ITEM_ABSENT 15
#define CED_ITEM_MAX_EXPONENT 6

extern void ced_item_put(StringInfo out, int tag, uint64 number);

/* Returns the tag. */
extern int ced_item_take(CedCursor *in, uint64 *number);

/* A number of any kind but CED_BYTES, and the way back from its item. */
extern void ced_item_put_number(StringInfo out, Oid type, int64 number);
extern int64 ced_item_number(Oid type, int tag, uint64 item);

/* Whether a float is exactly some digits with so many of them behind the point. */
extern bool ced_item_digits(Oid type, int64 bits, int exponent, int64 *digits);

#endif
