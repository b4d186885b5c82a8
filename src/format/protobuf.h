/*
 * protobuf.h
 *		Protobuf messages in palloc'd memory.
 */
#ifndef CED_PROTOBUF_H
#define CED_PROTOBUF_H

#include <protobuf-c/protobuf-c.h>

#include "lib/stringinfo.h"

/* Parses into the current memory context; NULL if the bytes are no such message. */
extern void *ced_message_unpack(const ProtobufCMessageDescriptor *type, const void *bytes,
								size_t length);
extern void ced_message_append(StringInfo out, const ProtobufCMessage *message);
extern void *ced_message_new(const ProtobufCMessageDescriptor *type);

#endif
