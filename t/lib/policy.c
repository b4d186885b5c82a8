/*
 * policy.c
 *		Prints the policy's decision for a situation given as name=value arguments.
 */
#include "postgres.h"

#include "collab/policy.h"

#undef printf

static double
argument(char **arguments, const char *name)
{
	double value = 0;

	for (; *arguments != NULL; arguments++)
		if (strncmp(*arguments, name, strlen(name)) == 0 && (*arguments)[strlen(name)] == '=')
			value = strtod(*arguments + strlen(name) + 1, NULL);
	return value;
}

#define FIELD(name) .name = argument(argv, #name)

int
main(int argc, char **argv)
{
	static const char *const advice[] = {[CED_STAY_CALM] = "calm",
										 [CED_STAY_NO_RELIEF] = "no relief",
										 [CED_STAY_TOO_LITTLE] = "too little",
										 [CED_MOVE] = "move"};
	CedSituation situation = {.short_of = (CedResource) argument(argv, "short_of"),
							  .grouped = argument(argv, "grouped") != 0,
							  FIELD(cpu_share),
							  FIELD(unassigned),
							  FIELD(cached),
							  FIELD(leased),
							  FIELD(edge_cpu),
							  FIELD(edge_read),
							  FIELD(cloud_time),
							  FIELD(result_bytes),
							  FIELD(page_bytes),
							  FIELD(round_trip),
							  FIELD(bandwidth)};
	CedDecision decision = ced_policy_decide(&situation);

	printf("%s,%s,%s,%d,%d,%g", advice[decision.advice], decision.send_pages ? "pages" : "results",
		   decision.edge_helps ? "both" : "cloud", decision.lease_chunks, decision.max_leased,
		   ced_policy_patience(&situation, false, situation.leased, argument(argv, "waited")));
	return 0;
}
