/*
 * values.h
 *		Converts between Datums and stored values.
 *
 * Types without native kernels are stored as their binary send format, which is
 * the same on every platform and survives upgrades.
 */
#ifndef CED_VALUES_H
#define CED_VALUES_H

#include "fmgr.h"

#include "format/vector.h"
#include "proto/scan.pb-c.h"

typedef struct CedCodec
{
	Oid type;	   /* as segments and specs name it */
	Oid base_type; /* below any domains */
	CedKind kind;
	int encoding; /* of the text in stored values; -1 for the database's */
	FmgrInfo send;
	FmgrInfo receive;
	Oid io_parameter;
	MemoryContext context;
} CedCodec;

/* The codec may allocate in the current context for as long as it is used. */
extern void ced_codec_init(CedCodec *codec, Oid type);
extern Oid ced_stored_type(Oid type);

/* Whether "test" holds for the type, or any that it is made of. */
extern bool ced_type_involves(Oid type, bool (*test)(Oid type, void *arg), void *arg);

/* Raises an error if values of the type would not come back as they went in. */
extern void ced_type_check_storable(Oid type, const char *column);

extern int64 ced_datum_number(Oid type, Datum datum);

/* The result may be the Datum itself, with a short header. */
extern bytea *ced_datum_bytes(CedCodec *codec, Datum datum);
extern Datum ced_bytes_datum(CedCodec *codec, const char *bytes, size_t length);

static inline Datum
ced_number_datum(Oid type, int64 number)
{
	switch (type)
	{
		case BOOLOID:
			return BoolGetDatum(number != 0);
		case INT2OID:
			return Int16GetDatum((int16) number);
		case INT4OID:
		case DATEOID:
			return Int32GetDatum((int32) number);
		case FLOAT4OID:
			return Float4GetDatum((float) ced_bits_float(number));
		default:
			return Int64GetDatum(number);
	}
}

/* Text points into the vector's dictionary.  The row must not be NULL. */
static inline Datum
ced_vector_datum(CedCodec *codec, const CedVector *vector, int row)
{
	bytea *entry;

	if (codec->kind != CED_BYTES)
		return ced_number_datum(codec->type, ced_vector_number(vector, row));
	entry = ced_vector_entry(vector, row);
	if (codec->type == TEXTOID && codec->encoding < 0)
		return PointerGetDatum(entry);
	return ced_bytes_datum(codec, VARDATA(entry), ced_entry_length(entry));
}

#endif
