/*
 * states.c
 *		Translates aggregates for the engine, and runs its loops.
 */
#include "postgres.h"

#include "upper/states.h"

bool
ced_states_can_hold(const Aggref *aggregate)
{
	CedTranslator *t = ced_program_translator();

	return ced_translate_aggregate(t, ced_program_restate(&(CedProgram){0}, (Node *) aggregate),
								   &(CedResult){0}) &&
		   !t->has_trends;
}

CedStates *
ced_states_create(CedProgram *program, List *aggregates)
{
	CedStates *states = palloc(sizeof(CedStates));
	CedTranslator *t = ced_program_translator();

	states->results = palloc(list_length(aggregates) * sizeof(CedResult));
	states->carriers = palloc(list_length(aggregates) * sizeof(CedCarrier));
	for (int i = 0; i < list_length(aggregates); i++)
	{
		Aggref *aggregate = ced_program_restate(program, list_nth(aggregates, i));

		if (!ced_translate_aggregate(t, aggregate, &states->results[i]))
			elog(ERROR, "could not translate aggregate %u", aggregate->aggfnoid);
		states->carriers[i] = ced_carrier(aggregate->aggtype);
	}
	states->scan = ced_program_scan(program, t);
	states->record = ced_record_create(states->scan->spec, NULL);
	states->size = states->record->states_size;
	return states;
}

void
ced_states_add(CedStates *states, const CedExecBatch *batch, const CedRows *rows,
			   const CedNumbering *numbering, char *groups)
{
	states->scan->nrows = batch->nrows;
	states->scan->keep = *rows;
	for (size_t i = 0; i < states->record->spec->n_aggregates; i++)
	{
		CedAggregate *aggregate = &states->record->aggregates[i];
		char *own = groups + aggregate->offset;

		ced_aggregate_load(aggregate, states->scan);
		if (ced_rows_empty(&aggregate->rows))
			continue;
		if (numbering->nruns == 0)
			aggregate->functions->scatter(aggregate, numbering->numbers, own, states->size);
		for (const int *start = numbering->starts; start < numbering->starts + numbering->nruns;
			 start++)
			if (numbering->numbers[*start] != CED_NO_ROW)
				aggregate->functions->add_run(aggregate, start[0], start[1],
											  own + numbering->numbers[*start] * states->size);
	}
}

void
ced_states_finish(CedStates *states, int aggregate, char *groups, int count, CedVector *result)
{
	int64 *words = ced_vector_begin(result, count);
	CedCarrier carrier = states->carriers[aggregate];
	CedRecord record = *states->record;
	CedRows all = result->valid;

	record.states = groups;
	ced_result_values(&states->results[aggregate], record, count, (Datum *) words, &result->valid);
	result->has_nulls = memcmp(&result->valid, &all, sizeof(CedRows)) != 0;
	if (carrier.type == FLOAT4OID)
		for (int i = 0; i < count; i++)
			words[i] = ced_datum_word(carrier, (Datum) words[i]);
}
