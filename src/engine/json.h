/*
 * json.h
 *		Operations on jsonb values as they are stored, and on the texts in them.
 */
#ifndef CED_JSON_H
#define CED_JSON_H

#include "engine/operation.h"

/* The right side of @> */
typedef struct CedJsonPattern
{
	const ProtobufCBinaryData *stored;

	/* Its first member, if every value that contains it must spell that out; else NULL */
	const char *clue;
	size_t clue_length;
	size_t colon; /* where the name ends */
} CedJsonPattern;

extern CedJsonPattern ced_json_pattern(const ProtobufCBinaryData *stored);
extern bool ced_json_contains(const bytea *value, const CedJsonPattern *pattern);

#endif
