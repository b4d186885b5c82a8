/*
 * explain.h
 *		What EXPLAIN shows of a scan.
 */
#ifndef CED_EXPLAIN_H
#define CED_EXPLAIN_H

#include "exec/operator.h"

/* "tree" is NULL if the scan has not run. */
extern void ced_explain_scan(ForeignScanState *node, const CedOperator *tree,
							 const CedReport *report, struct ExplainState *es);

#endif
