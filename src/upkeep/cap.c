/*
 * cap.c
 *		Decides what each table under a cap gives up, and frees its space.
 *
 * Deciding takes no lock that a writer would meet.  Each table then has its own step.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "server/background.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "times/times.h"
#include "upkeep/cap.h"
#include "upkeep/compact.h"
#include "upkeep/expire.h"
#include "upkeep/offload.h"
#include "upkeep/oldest.h"
#include "write/rollup_changes.h"

#define JOB "max_size"
#define NEEDED "the table is over its cap, because a rollup still needs its oldest rows"

/* A cut goes this far below the cap, so that the next is some time off. */
#define SLACK_SHARE (1.0 / 16)

/* However much rollups take or hold back, the other rows may have this share of a cap. */
#define FLOOR_SHARE 0.25

/* What one table is to do */
typedef struct Cut
{
	Oid relid;
	CedSpans doomed;
	CedSpans open;
	double bytes;
	const char *obstacle;
	bool crowds; /* it is one of the rollups that leave less than the floor */
} Cut;

typedef struct Round
{
	MemoryContext context;
	List *tables;
	Oid relid; /* whose own cap is in hand, or InvalidOid for that of "server" */
	Oid server;
	List *servers;	/* that have a cap */
	List *troubled; /* tables whose job has had a setback */
	List *cuts;
	bool is_over;
} Round;

static double
stock_bytes(const CedStock *stock, bool live)
{
	double bytes = 0;

	ced_foreach_segment(segment, stock->segments)
		bytes += live ? ced_live_bytes(segment) : segment->size;
	return bytes;
}

static double
sum_bytes(List *stocks, bool live)
{
	double bytes = 0;

	foreach_ptr(CedStock, stock, stocks)
		bytes += stock_bytes(stock, live);
	return bytes;
}

/* Rows that a rollup cannot count stay, and others go instead.  An archive lets them go cold. */
static void
note_held(CedStock *stock)
{
	if (stock->table->options.sync == CED_SYNC_ARCHIVE)
		return;
	foreach_ptr(CedRollup, rollup, ced_rollups_of(stock->table->relid, NULL))
	{
		CedChange held = ced_changes_read(rollup, GetActiveSnapshot(), CED_KINDS(CED_HOLDS), false);

		ced_spans_add_all(&stock->held, &held.times);
	}
	ced_spans_pack(&stock->held);
}

static void
choose_share(List *stocks, double excess, double budget, double total)
{
	double share = sum_bytes(stocks, true) / total;

	foreach_ptr(CedStock, stock, stocks)
		note_held(stock);
	ced_choose_oldest(stocks, excess * share, budget * FLOOR_SHARE * share);
}

static void
share_excess(List *givers, double budget)
{
	double total = sum_bytes(givers, true);
	double excess = total - budget * (1 - SLACK_SHARE);
	List *timed = NIL;

	if (sum_bytes(givers, false) <= budget || excess <= 0)
		return;

	/* Times of an unknown unit or zone cannot be compared with others, and give in proportion. */
	foreach_ptr(CedStock, stock, givers)
		if (ced_times_are_exact(stock->table))
			timed = lappend(timed, stock);
		else
			choose_share(list_make1(stock), excess, budget, total);
	if (timed != NIL)
		choose_share(timed, excess, budget, total);
}

/* Rollups are there to outlive the raw rows, so only their own caps cut them. */
static List *
rollups_among(List *stocks)
{
	List *rollups = NIL;

	foreach_ptr(CedStock, stock, stocks)
		if (ced_rollup_find(stock->table->relid, NULL) != NULL)
			rollups = lappend(rollups, stock);
	return rollups;
}

static CedSegmentList *
local_segments(Oid relid)
{
	CedSegmentList *list = ced_manifest_list(relid, GetActiveSnapshot());
	int count = list->count;

	list->count = 0;
	for (int i = 0; i < count; i++)
		if (!ced_is_cold(&list->items[i]))
			list->items[list->count++] = list->items[i];
	return list;
}

static List *
take_stock(Round *round, double *budget)
{
	List *stocks = NIL;

	Assert(OidIsValid(round->relid) || OidIsValid(round->server));
	*budget = OidIsValid(round->relid) ? 0 : (double) ced_server_max_size(round->server);
	foreach_oid(relid, OidIsValid(round->relid) ? list_make1_oid(round->relid) : round->tables)
	{
		Oid server = ced_is_our_table(relid) ? GetForeignServerIdByRelId(relid) : InvalidOid;
		CedStock *stock = palloc0(sizeof(CedStock));

		if ((!OidIsValid(round->relid) && server != round->server) ||
			(stock->table = ced_table_open(relid, AccessShareLock)) == NULL)
			continue;
		if (OidIsValid(round->relid))
			*budget = (double) stock->table->options.max_size;
		stock->segments = *budget > 0 ? local_segments(relid) : palloc0(sizeof(CedSegmentList));
		stocks = lappend(stocks, stock);
	}
	return stocks;
}

static void
decide(void *arg)
{
	Round *round = arg;
	double budget;
	List *stocks = take_stock(round, &budget);
	List *exempt = OidIsValid(round->relid) ? NIL : rollups_among(stocks);
	double room = budget - sum_bytes(exempt, true);
	double left = sum_bytes(stocks, true);

	round->is_over = sum_bytes(stocks, false) > budget;
	if (round->is_over)
		share_excess(list_difference_ptr(stocks, exempt), Max(room, budget * FLOOR_SHARE));

	foreach_ptr(CedStock, stock, stocks)
		left -= stock->doomed_bytes;

	MemoryContextSwitchTo(round->context);
	foreach_ptr(CedStock, stock, stocks)
	{
		Cut *cut = palloc(sizeof(Cut));

		*cut = (Cut){.relid = stock->table->relid,
					 .doomed = ced_spans_subtract(&stock->doomed, &stock->held),
					 .open = ced_spans_copy(&stock->open),
					 .bytes = stock->doomed_bytes,
					 .obstacle = left > budget && stock->held.count > 0 ? NEEDED : NULL,
					 .crowds = room < budget * FLOOR_SHARE && list_member_ptr(exempt, stock)};
		round->cuts = lappend(round->cuts, cut);
		if (OidIsValid(round->relid) && ced_server_max_size(stock->table->server) > 0)
			round->servers = list_append_unique_oid(round->servers, stock->table->server);
		ced_table_close(stock->table);
	}
}

/* Deleted rows free their space only when their segment is rewritten. */
static void
purge(CedTable *table)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	const CedSegmentList *list =
		ced_choose_rewritable(table, ced_manifest_list(table->relid, snapshot));

	ced_foreach_segment(segment, list)
		if (segment->ndeleted >= segment->nrows * SLACK_SHARE / 2 &&
			!ced_heat_get(&segment->id).damaged)
			ced_compact_in_background(table, (CedRewrite){.sources = list_make1(segment)},
									  snapshot);
	UnregisterSnapshot(snapshot);
}

static void
make_cut(void *arg)
{
	Cut *cut = arg;
	CedTable *table = ced_table_open(cut->relid, AccessShareLock);

	if (table == NULL)
		return;
	if (table->options.sync == CED_SYNC_ARCHIVE)
	{
		if (!ced_offload_times(table, &cut->doomed, &cut->open, cut->bytes))
			cut->obstacle =
				"the table is over its cap, because its oldest rows are not archived yet";
	}
	else if (cut->doomed.count > 0 && ced_expire(table, &cut->doomed, &cut->open, CED_BY_CAP))
		cut->obstacle = NEEDED;
	purge(table);
	ced_table_close(table);
}

static bool
apply_cap(Round *round)
{
	bool fine;

	round->cuts = NIL;
	fine = ced_background_step(decide, round) == 0;
	foreach_ptr(Cut, cut, round->cuts)
	{
		int sqlstate = round->is_over ? ced_background_turn(JOB, cut->relid, make_cut, cut) : 0;

		if (sqlstate == 0 && cut->crowds)
			ced_job_setback(
				MyDatabaseId, JOB, cut->relid, CED_FAILED,
				"rollups take over three quarters of the server's cap, and need a retention or a cap of their own");
		else if (sqlstate == 0 && cut->obstacle != NULL)
			ced_job_setback(MyDatabaseId, JOB, cut->relid, CED_PUT_OFF, cut->obstacle);
		else if (sqlstate != 0)
			ced_background_report(JOB, cut->relid, sqlstate);
		if (sqlstate != 0 || cut->obstacle != NULL || cut->crowds)
			round->troubled = lappend_oid(round->troubled, cut->relid);
		fine &= sqlstate == 0;
	}
	return fine;
}

bool
ced_apply_caps(List *tables)
{
	Round round = {.context = CurrentMemoryContext, .tables = tables};
	bool fine = true;

	foreach_oid(relid, tables)
	{
		round.relid = relid;
		fine &= apply_cap(&round);
	}
	round.relid = InvalidOid;
	foreach_oid(server, round.servers)
	{
		round.server = server;
		fine &= apply_cap(&round);
	}
	foreach_oid(relid, list_difference_oid(tables, round.troubled))
		ced_job_succeeded(MyDatabaseId, JOB, relid);
	return fine;
}

/* It stops short of where a cut ends, so that nothing comes back only to leave again. */
double
ced_cap_room(const CedTable *table)
{
	Round rounds[] = {{.relid = table->relid}, {.server = table->server}};
	double room = INFINITY;

	if (ced_server_max_size(table->server) > 0)
		rounds[1].tables = ced_all_tables();
	for (size_t i = 0; i < lengthof(rounds); i++)
	{
		double budget;
		List *stocks = take_stock(&rounds[i], &budget);

		if (budget > 0)
			room = Min(room, budget * (1 - 2 * SLACK_SHARE) - sum_bytes(stocks, false));
		foreach_ptr(CedStock, stock, stocks)
			ced_table_close(stock->table);
	}
	return room;
}
