/*
 * message.c
 *		Puts a version and a checksum around each message.
 *
 * TCP's own checksum is weak, and a pooler or proxy computes a new one.
 */
#include "postgres.h"

#include <lz4.h>

#include "format/kernels.h"
#include "link/message.h"

/* The same in every version of the protocol */
typedef struct Envelope
{
	uint32 version;
	uint32 crc;
} Envelope;

void
ced_message_seal(StringInfo out, ProtobufCMessage *message)
{
	Envelope envelope = {.version = CED_PROTOCOL_VERSION};
	size_t body = out->len + sizeof(envelope);

	if (message->descriptor == &ced__request__descriptor)
		((Ced__Request *) message)->level = CED_LEVEL;
	CED_APPEND(out, envelope);
	ced_message_append(out, message);
	envelope.crc = ced_kernels->crc(out->data + body, out->len - body);
	memcpy(out->data + body - sizeof(envelope), &envelope, sizeof(envelope));
}

void *
ced_message_open(const ProtobufCMessageDescriptor *type, const char *bytes, size_t length,
				 const char **problem)
{
	Envelope envelope;

	*problem = "is damaged";
	if (length < sizeof(envelope))
		return NULL;
	memcpy(&envelope, bytes, sizeof(envelope));
	bytes += sizeof(envelope);
	length -= sizeof(envelope);
	if (envelope.version != CED_PROTOCOL_VERSION)
	{
		*problem = psprintf("has protocol version %u instead of %d", envelope.version,
							CED_PROTOCOL_VERSION);
		return NULL;
	}
	if (ced_kernels->crc(bytes, length) != envelope.crc)
		return NULL;
	*problem = "is malformed or has too many parts";
	return ced_message_unpack(type, bytes, length);
}

/* Where a field's values are, and how many it has. */
static const void *
field_values(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field, size_t *count)
{
	const char *member = (const char *) message + field->offset;
	const char *quantifier = (const char *) message + field->quantifier_offset;

	if (field->label == PROTOBUF_C_LABEL_REPEATED)
	{
		*count = *(const size_t *) quantifier;
		return *(const void *const *) member;
	}
	*count =
		!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) || *(const uint32 *) quantifier == field->id;
	return member;
}

/* No message type is recursive, so the depth is bounded. */
const char *
ced_message_find_unknown(const ProtobufCMessage *message)
{
	const ProtobufCMessageDescriptor *type = message->descriptor;
	const char *found = message->n_unknown_fields > 0 ? type->short_name : NULL;

	for (const ProtobufCFieldDescriptor *field = type->fields;
		 found == NULL && field < type->fields + type->n_fields; field++)
	{
		size_t count;
		const void *values = field_values(message, field, &count);
		const ProtobufCMessage *const *children = values;
		const int *numbers = values;

		if (field->type == PROTOBUF_C_TYPE_MESSAGE)
			for (size_t i = 0; found == NULL && i < count; i++)
				found = children[i] != NULL ? ced_message_find_unknown(children[i]) : NULL;
		else if (field->type == PROTOBUF_C_TYPE_ENUM)
			for (size_t i = 0; i < count; i++)
				if (protobuf_c_enum_descriptor_get_value(field->descriptor, numbers[i]) == NULL)
					found = type->short_name;
	}
	return found;
}

ProtobufCBinaryData
ced_message_compress(const void *bytes, size_t length)
{
	char *packed = palloc(length);
	int size = LZ4_compress_default(bytes, packed, (int) length, (int) length - 1);

	return size > 0 ? ced_binary(packed, size) : ced_binary(bytes, length);
}

void *
ced_message_expand(ProtobufCBinaryData data, size_t length)
{
	char *bytes = data.len == length ? (char *) data.data : palloc(length);

	if (data.len != length && LZ4_decompress_safe((const char *) data.data, bytes, (int) data.len,
												  (int) length) != (int) length)
		return NULL;
	return bytes;
}
