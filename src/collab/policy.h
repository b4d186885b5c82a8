/*
 * policy.h
 *		Decides where a scan's remaining chunks should run.
 *
 * These are pure functions of what has been measured.  Times are in seconds.
 */
#ifndef CED_POLICY_H
#define CED_POLICY_H

#include "collab/pressure.h"

typedef struct CedSituation
{
	CedResource short_of;
	double cpu_share; /* of a processor, that the scan gets on the edge */
	bool grouped;
	bool guessed; /* neither tier has been measured */
	int lanes;

	/* Chunks */
	double unassigned;
	double cached; /* of those, on the cloud */
	double leased;

	/* For one chunk */
	double edge_cpu;
	double edge_read;
	double cloud_time;
	double result_bytes;
	double page_bytes;

	double round_trip;
	double bandwidth; /* bytes a second */
} CedSituation;

typedef enum CedAdvice
{
	CED_STAY_CALM,		 /* nothing is short */
	CED_STAY_NO_RELIEF,	 /* taking replies would cost what it saves */
	CED_STAY_TOO_LITTLE, /* too little is left, or cached, to be worth a trip */
	CED_MOVE
} CedAdvice;

typedef struct CedDecision
{
	CedAdvice advice;
	bool send_pages;
	bool edge_helps;  /* with chunks that the cloud could take */
	int lease_chunks; /* in one lease */
	int max_leased;	  /* chunks out at once */
} CedDecision;

extern CedDecision ced_policy_decide(const CedSituation *situation);

/* How a scan that must use the cloud should do so. */
extern CedDecision ced_policy_force(const CedSituation *situation);

/* Whether further connections to the cloud would repay opening them. */
extern bool ced_policy_wants_lanes(const CedSituation *situation, bool send_pages);

/*
 * For an edge with nothing else to do: how much longer to wait for a lease of
 * "chunks", the last one out, before doing it here.  "waited" is the time since
 * the cloud last answered, or was first asked.
 */
extern double ced_policy_patience(const CedSituation *situation, bool send_pages, double chunks,
								  double waited);

#endif
