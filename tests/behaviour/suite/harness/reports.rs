//! Reading what `--report` wrote.

use serde_json::Value;

use super::{Done, Scene, Words, backend, skip};

/// The flags of a run whose denials a case will look at.
pub const EXPLAIN: &str = "--explain --report ../report.json";

impl Scene {
    #[track_caller]
    fn report(&self) -> Value {
        serde_json::from_str(&self.text("../report.json")).unwrap()
    }

    #[track_caller]
    pub fn reported(&self, flags: impl Words, steps: impl Words) -> (Done, Value) {
        let done = self.probe(("--report ../report.json", flags), steps);
        (done, self.report())
    }

    /// `OPERATION TARGET` for each denial of the last report, sorted.
    #[track_caller]
    pub fn denials(&self) -> Vec<String> {
        let describe = |denial: &Value| {
            let field = |name: &str| denial[name].as_str().unwrap().to_owned();
            assert_ne!(field("reason"), "");
            format!("{} {}", field("operation"), field("target"))
        };
        let mut all: Vec<_> = self.report()["denials"]
            .as_array()
            .unwrap()
            .iter()
            .map(describe)
            .collect();
        all.sort();
        all
    }

    /// The flags of every denial in the last report, of which there must be some.
    #[track_caller]
    pub fn suggested_flags(&self) -> Vec<String> {
        let report = self.report();
        let flags = |denial: &Value| -> Vec<String> {
            serde_json::from_value(denial["allow_with"].clone()).unwrap()
        };
        let all: Vec<_> = report["denials"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(flags)
            .collect();
        assert!(!all.is_empty(), "no suggestion in {report}");
        all
    }

    /// Skips the case if the report says that this kind of denial is not seen. `linux` has to see
    /// writes and connections.
    pub fn needs_to_observe(&self, operation: &str) {
        self.probe(EXPLAIN, "exit 0").ok();
        if self.report()["unobserved"]
            .as_array()
            .unwrap()
            .contains(&operation.into())
        {
            assert!(
                backend() != "linux" || operation == "read",
                "{operation} is unobserved"
            );
            skip(format!(
                "{} does not observe a denied {operation}",
                backend()
            ));
        }
    }
}
