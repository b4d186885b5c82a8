/*
 * codec.h
 *		Converts between Datums and stored values.
 *
 * Types without native kernels are stored as their binary send format, which is
 * the same on every platform and survives upgrades.  A numeric whose declared
 * digits fit an int8 is stored as that: see format/decimal.h.
 */
#ifndef CED_CODEC_H
#define CED_CODEC_H

#include "fmgr.h"
#include "lib/stringinfo.h"

#include "format/decimal.h"
#include "proto/scan.pb-c.h"

/* An enum's label that has been renamed since the values were stored */
typedef struct CedRenaming
{
	Oid type;
	const char *from;
	const char *to;
} CedRenaming;

typedef struct CedCodec
{
	Oid type;	   /* as segments and specs name it */
	Oid base_type; /* below any domains */
	int32 typmod;  /* of the base type */
	CedKind kind;
	int scale;			   /* of a numeric that is stored as INT8OID digits; otherwise -1 */
	int encoding;		   /* of the text in stored values; -1 for the database's */
	CedRenaming *renaming; /* or NULL; set it before the first use */
	FmgrInfo send;
	FmgrInfo receive;
	Oid io_parameter;
	bool examined;			  /* the next two are known */
	bool reads_back;		  /* each value that is sent must prove that it can be received */
	struct CedNested *nested; /* NULL if core's functions can send and receive the type */
	MemoryContext context;
} CedCodec;

/* The codec may allocate in the current context for as long as it is used. */
extern void ced_codec_init(CedCodec *codec, Oid type, int32 typmod);

/* For a numeric this is NUMERICOID, whatever a column's codec makes of it. */
extern Oid ced_stored_type(Oid type);

/* These are -1 unless a column of this type holds digits. */
extern int ced_decimal_scale(Oid type, int32 typmod);
extern int ced_decimal_precision(Oid type, int32 typmod);

/* The numeric digits / 10^scale, shown with that scale.  No value of "digits" means NaN here. */
extern Datum ced_decimal_datum(int128 digits, int scale);

/* Between a numeric and a codec's digits, NaN included.  Rounds and fails as a cast would. */
extern int64 ced_codec_digits(const CedCodec *codec, Datum datum);
extern Datum ced_codec_numeric(const CedCodec *codec, int64 digits);

/*
 * Makes the codec read a column that another table has stored, if that holds the
 * same type or a narrower one.  Its values must then pass through ced_codec_fit().
 */
extern bool ced_codec_adopt(CedCodec *codec, Oid stored_type, int scale);
extern Datum ced_codec_fit(const CedCodec *codec, Datum datum);

/* Whether "test" holds for the type, or any that it is made of. */
extern bool ced_type_involves(Oid type, bool (*test)(Oid type, void *arg), void *arg);

/* Raises an error if values of the type would not come back as they went in. */
extern void ced_type_check_storable(Oid type, const char *column);

/* The result may be the Datum itself, with a short header.  Refuses what could not be read again.
 */
extern bytea *ced_datum_bytes(CedCodec *codec, Datum datum);
extern Datum ced_bytes_datum(CedCodec *codec, const char *bytes, size_t length);

static inline int64
ced_datum_number(Oid type, Datum datum)
{
	switch (type)
	{
		case BOOLOID:
			return DatumGetBool(datum);
		case INT2OID:
			return DatumGetInt16(datum);
		case INT4OID:
		case DATEOID:
			return DatumGetInt32(datum);
		case FLOAT4OID:
			return ced_float_bits(DatumGetFloat4(datum));
		default:
			return DatumGetInt64(datum);
	}
}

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

/* These two are for a codec of any kind but CED_BYTES. */
static inline int64
ced_codec_number(const CedCodec *codec, Datum datum)
{
	return codec->scale >= 0 ? ced_codec_digits(codec, datum)
							 : ced_datum_number(codec->type, datum);
}

static inline Datum
ced_codec_datum(const CedCodec *codec, int64 number)
{
	return codec->scale >= 0 ? ced_codec_numeric(codec, number)
							 : ced_number_datum(codec->type, number);
}

/* Whether a dictionary's entry is a Datum as it stands. */
static inline bool
ced_codec_is_plain_text(const CedCodec *codec)
{
	return codec->type == TEXTOID && codec->encoding < 0;
}

/* Text points into the vector's dictionary.  The row must not be NULL. */
static inline Datum
ced_vector_datum(CedCodec *codec, const CedVector *vector, int row)
{
	bytea *entry;

	if (codec->kind != CED_BYTES)
		return ced_codec_datum(codec, ced_vector_number(vector, row));
	entry = ced_vector_entry(vector, row);
	if (ced_codec_is_plain_text(codec))
		return PointerGetDatum(entry);
	return ced_bytes_datum(codec, VARDATA(entry), ced_entry_length(entry));
}

#endif
