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
ced_message_seal(StringInfo out, const ProtobufCMessage *message)
{
	Envelope envelope = {.version = CED_PROTOCOL_VERSION};
	size_t body = out->len + sizeof(envelope);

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

ProtobufCBinaryData
ced_message_compress(const void *bytes, size_t length)
{
	char *packed = palloc(length);

	return ced_binary(packed, LZ4_compress_default(bytes, packed, (int) length, (int) length - 1));
}

void *
ced_message_expand(ProtobufCBinaryData data, size_t length)
{
	char *bytes = palloc(length);

	if (LZ4_decompress_safe((const char *) data.data, bytes, (int) data.len, (int) length) !=
		(int) length)
		return NULL;
	return bytes;
}
