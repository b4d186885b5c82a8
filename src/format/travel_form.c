/*
 * travel_form.c
 *		Codes each value by how far it lies from a guess.
 *
 * The rows are cut into runs in which the time rises.  A run's first value is guessed from that of
 * the run before, and any other from the row before.  A time is also guessed to take the step that
 * it took in the run before.  Strings count as their codes, and their bytes precede all numbers.
 */
#include "postgres.h"

#include "format/items.h"
#include "format/range_coder.h"
#include "format/travel_form.h"

#define MAX_STRING_BYTES ((size_t) 4 * 1024 * 1024)

/* In place of an exponent, for a column whose numbers are coded as they are */
#define PLAIN (CED_ITEM_MAX_EXPONENT + 1)

/* Its functions write the batch, or fill it. */
typedef struct Form
{
	CedRangeCoder coder;
	bool is_reading;
	StringInfoData strings; /* a writer's */
	CedCursor in;			/* a reader's strings */
	size_t string_bytes;
	CedBatch *batch;
	uint32 nrows;
	int time_column;
	bool *starts_run;
	CedWidthOdds sizes;
	CedWidthOdds firsts;
	CedWidthOdds steps;
} Form;

static void
require(const Form *form, bool condition)
{
	if (!condition)
		ced_damaged(form->in.name, "A size or a type is impossible.");
}

static uint32
code_size(Form *form, uint64 size, uint64 most)
{
	size = ced_range_number(&form->coder, &form->sizes, size);
	require(form, size <= most);
	return size;
}

static int64
code_near(Form *form, CedWidthOdds *odds, int64 number, uint64 guess)
{
	uint64 miss = ced_range_number(&form->coder, odds, ced_zigzag((int64) (number - guess)));

	return (int64) (guess + ced_unzigzag(miss));
}

static bool
starts_run(const int64 *times, uint32 row)
{
	return row == 0 || times[row] <= times[row - 1];
}

uint32
ced_travel_form_runs(const CedBatch *batch, int time_column)
{
	uint32 runs = 0;

	for (uint32 row = 0; row < batch->nrows; row++)
		runs += starts_run(batch->columns[time_column].numbers, row);
	return runs;
}

static void
code_runs(Form *form)
{
	const int64 *times = form->batch->columns[form->time_column].numbers;
	CedWidthOdds odds = {0};
	int64 last = 0;

	form->starts_run = palloc0(form->nrows * sizeof(bool));
	for (uint32 row = 0; row < form->nrows; row += last)
	{
		int64 length = 1;

		while (!form->is_reading && row + length < form->nrows && !starts_run(times, row + length))
			length++;
		last = code_near(form, &odds, length, last);
		require(form, last > 0 && last <= form->nrows - row);
		form->starts_run[row] = true;
	}
}

/* Each is what it shares with the one before, and a rest. */
static void
code_strings(Form *form, CedBatchColumn *column)
{
	const CedDictionary *dictionary = &column->strings.dictionary;
	uint32 count = code_size(form, dictionary->count, form->nrows);
	CedWidthOdds cuts = {0};
	CedWidthOdds growths = {0};
	StringInfoData last;

	initStringInfo(&last);
	for (uint32 code = 0; code < count; code++)
	{
		const bytea *entry = form->is_reading ? NULL : ced_dictionary_entry(dictionary, code);
		uint64 length = entry != NULL ? ced_entry_length(entry) : 0;
		uint64 shared = 0;

		while (shared < Min(length, (uint64) last.len) &&
			   last.data[shared] == VARDATA(entry)[shared])
			shared++;
		shared = last.len - ced_range_number(&form->coder, &cuts, last.len - shared);
		length = code_near(form, &growths, (int64) length, last.len);
		require(form, shared <= Min(length, (uint64) last.len) &&
						  length <= MAX_STRING_BYTES - form->string_bytes);
		form->string_bytes += length;
		last.len = (int) shared;
		appendBinaryStringInfo(&last,
							   entry != NULL ? VARDATA(entry) + shared
											 : ced_cursor_take(&form->in, length - shared),
							   (int) (length - shared));
		if (form->is_reading)
			require(form, ced_dictionary_add(&column->strings, last.data, last.len) == code);
		else
			appendBinaryStringInfo(&form->strings, last.data + shared, (int) (length - shared));
	}
}

/* Copies a column's numbers, floats as their digits if all have some.  Returns the exponent. */
static int
take_numbers(const CedBatchColumn *column, uint32 nrows, int64 *numbers)
{
	for (int exponent = 0; column->kind == CED_FLOAT && exponent < PLAIN; exponent++)
	{
		uint32 row = 0;

		while (row < nrows &&
			   (column->nulls[row] ||
				ced_item_digits(column->type, column->numbers[row], exponent, &numbers[row])))
			row++;
		if (row == nrows)
			return exponent;
	}
	memcpy(numbers, column->numbers, nrows * sizeof(int64));
	return PLAIN;
}

/* A NULL takes the value that was guessed for it. */
static void
code_numbers(Form *form, int64 *numbers, bool *nulls, bool is_time)
{
	CedOdds null_odds[2] = {0};
	bool has_nulls =
		ced_range_bit(&form->coder, &(CedOdds){0}, memchr(nulls, true, form->nrows) != NULL);
	uint32 first = 0;
	uint32 last_length = 0;

	for (uint32 row = 0; row < form->nrows; row++)
	{
		uint64 guess = row == 0 ? 0 : numbers[form->starts_run[row] ? first : row - 1];

		if (form->starts_run[row])
		{
			last_length = row - first;
			first = row;
		}
		else if (is_time && row - first < last_length)
			guess += (uint64) numbers[row - last_length] - (uint64) numbers[row - last_length - 1];
		else if (is_time && row - first > 1)
			guess += (uint64) numbers[row - 1] - (uint64) numbers[row - 2];
		if (has_nulls)
			nulls[row] =
				ced_range_bit(&form->coder, &null_odds[row > 0 && nulls[row - 1]], nulls[row]);
		numbers[row] = nulls[row] ? (int64) guess
								  : code_near(form, row == first ? &form->firsts : &form->steps,
											  numbers[row], guess);
	}
}

/* A column that is like the one before it starts with the odds of that. */
static void
code_type(Form *form, CedBatchColumn *column, int *exponent, int last_exponent)
{
	const CedBatchColumn *last = column > form->batch->columns ? column - 1 : NULL;

	if (last != NULL && ced_range_bit(&form->coder, &(CedOdds){0},
									  column->type == last->type && column->scale == last->scale &&
										  *exponent == last_exponent))
	{
		column->type = last->type;
		column->kind = last->kind;
		column->scale = last->scale;
		*exponent = last_exponent;
		ced_range_loosen(&form->firsts);
		ced_range_loosen(&form->steps);
		return;
	}
	column->type = code_size(form, column->type, PG_UINT32_MAX);
	column->kind = ced_type_kind(column->type);
	if (column->type == INT8OID)
		column->scale = (int) code_size(form, column->scale + 1, CED_DECIMAL_DIGITS + 1) - 1;
	*exponent = column->kind == CED_FLOAT ? (int) code_size(form, *exponent, PLAIN) : PLAIN;
	form->firsts = form->steps = (CedWidthOdds){0};
}

static void
code_columns(Form *form)
{
	int64 *numbers = palloc0(form->nrows * sizeof(int64));
	int last_exponent = PLAIN;

	code_runs(form);
	for (int i = 0; i < form->batch->ncolumns; i++)
	{
		CedBatchColumn *column = &form->batch->columns[i];
		int exponent = form->is_reading ? PLAIN : take_numbers(column, form->nrows, numbers);

		CHECK_FOR_INTERRUPTS();
		if (form->is_reading)
			memset(column->nulls, false, form->nrows * sizeof(bool));
		code_type(form, column, &exponent, last_exponent);
		last_exponent = exponent;
		if (column->kind == CED_BYTES)
			code_strings(form, column);
		code_numbers(form, numbers, column->nulls, i == form->time_column);
		for (uint32 row = 0; form->is_reading && row < form->nrows; row++)
		{
			int64 number = column->nulls[row] ? 0 : numbers[row];

			require(form, column->kind != CED_BYTES || column->nulls[row] ||
							  (uint64) number < column->strings.dictionary.count);
			column->numbers[row] = exponent < PLAIN
									   ? ced_item_number(column->type, exponent, ced_zigzag(number))
									   : number;
		}
	}
}

/* Returns the number of columns. */
static int
code_shape(Form *form, int ncolumns)
{
	form->nrows = code_size(form, form->nrows, CED_MAX_SEGMENT_ROWS);
	ncolumns = (int) code_size(form, ncolumns, CED_MAX_COLUMNS);
	form->time_column = (int) code_size(form, form->time_column, CED_MAX_COLUMNS);
	require(form, form->nrows > 0 && form->time_column < ncolumns &&
					  (uint64) form->nrows * ncolumns <= CED_MAX_TRAVEL_VALUES);
	return ncolumns;
}

bool
ced_travel_form_write(StringInfo out, const CedBatch *batch, int time_column)
{
	StringInfoData numbers;
	Form form = {.coder = ced_range_writer(&numbers),
				 .in.name = "a segment",
				 .batch = unconstify(CedBatch *, batch),
				 .nrows = batch->nrows,
				 .time_column = time_column};

	if (batch->string_bytes > MAX_STRING_BYTES)
		return false;
	initStringInfo(&numbers);
	initStringInfo(&form.strings);
	code_shape(&form, batch->ncolumns);
	code_columns(&form);
	ced_range_finish(&form.coder);
	ced_item_put(out, CED_ITEM_PLAIN, form.strings.len);
	appendBinaryStringInfo(out, form.strings.data, form.strings.len);
	appendBinaryStringInfo(out, numbers.data, numbers.len);
	return true;
}

CedBatch *
ced_travel_form_read(CedCursor in)
{
	Form form = {.is_reading = true};
	uint64 length;
	int ncolumns;

	ced_item_take(&in, &length);
	form.in = (CedCursor){ced_cursor_take(&in, length), length, in.name};
	form.coder = ced_range_reader(in);
	ncolumns = code_shape(&form, 0);
	form.batch = ced_batch_create(ncolumns, palloc0(ncolumns * sizeof(Oid)));
	ced_batch_reserve(form.batch, form.nrows);
	code_columns(&form);
	form.batch->nrows = form.nrows;
	return form.batch;
}
