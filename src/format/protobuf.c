/*
 * protobuf.c
 *		Gives protobuf-c memory from palloc, and only so much of it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "format/protobuf.h"

/*
 * A two-byte field can stand for a struct of a hundred bytes, and memory is
 * only freed with its context, so a parse gets a budget that follows its input.
 */
#define PARSE_BASE_BUDGET ((size_t) 16 * 1024 * 1024)
#define PARSE_BUDGET_PER_BYTE 2
#define ALLOCATION_OVERHEAD 32

static void *
parse_alloc(void *arg, size_t size)
{
	size_t *budget = arg;

	if (!AllocSizeIsValid(size) || size + ALLOCATION_OVERHEAD > *budget)
		return NULL;
	*budget -= size + ALLOCATION_OVERHEAD;
	return palloc(size);
}

static void
parse_free(void *arg, void *pointer)
{
	if (pointer != NULL)
		pfree(pointer);
}

void *
ced_message_unpack(const ProtobufCMessageDescriptor *type, const void *bytes, size_t length)
{
	size_t budget = PARSE_BASE_BUDGET + PARSE_BUDGET_PER_BYTE * length;
	ProtobufCAllocator allocator = {parse_alloc, parse_free, &budget};

	return protobuf_c_message_unpack(type, &allocator, length, bytes);
}

void
ced_message_append(StringInfo out, const ProtobufCMessage *message)
{
	size_t length = protobuf_c_message_get_packed_size(message);

	enlargeStringInfo(out, (int) Min(length, MaxAllocSize));
	out->len += (int) protobuf_c_message_pack(message, (uint8 *) out->data + out->len);
}

void *
ced_message_new(const ProtobufCMessageDescriptor *type)
{
	void *message = palloc(type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}
