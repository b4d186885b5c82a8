/*
 * json.h
 *		Operations on jsonb values as they are stored, and on the texts in them.
 */
#ifndef CED_JSON_H
#define CED_JSON_H

#include "engine/computed.h"

extern const CedOperation ced_json_get_operation;
extern const CedOperation ced_parse_operation;

/* The operator @> */
extern bool ced_json_contains(const bytea *value, const ProtobufCBinaryData *pattern);

#endif
