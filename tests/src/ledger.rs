//! A project whose one tool leaves a line in a file each time it runs, so that a repeat shows.

use crate::Project;

const SKILL: &str = "---\nname: Pay\ndescription: Pay a bill.\n---\n\n:::ordered_block id=main\nsteps:\n\
    - {id: ask, collect: bill, ask_before_filling: true}\n\
    - {id: pay, execute_tool: settle, parameters: {bill: session.pay.bill}}\n\
    - {id: tell, action: utter_paid}\n:::\n";
const TOOL: &str = r#"
import asyncio, os, random
from rasa.mantle.tools.decorator import tool

@tool(description="Settle a bill.")
async def settle(bill: str):
    with open("ledger", "a") as ledger:
        ledger.write(bill + "\n")
    print("settling", bill, flush=True)
    await asyncio.sleep(random.random() / 20)
    while os.path.exists("hold"):
        await asyncio.sleep(0.01)
    return {"ok": True}
"#;
const RESPONSES: &str = "responses:\n  utter_ask_bill: [{text: 'Which bill?'}]\n  \
    utter_paid: [{text: 'Paid {session.pay.bill}.'}]\n";

impl Project {
    /// `/pay` asks for a bill's eight digits, and the answer runs the tool. It waits while a file `hold` exists.
    pub fn ledger(integrations: &str) -> Self {
        Self::small(integrations)
            .with("skills/pay/skill.md", SKILL)
            .with("skills/pay/memory.yml", "schema:\n  public:\n    bill: {type: text, digits: 8}\n")
            .with("skills/pay/tools.py", TOOL)
            .with("responses.yml", RESPONSES)
    }

    /// The bills for which the tool has run, in order.
    pub fn settled(&self) -> Vec<String> {
        let ledger = std::fs::read_to_string(self.path().join("ledger")).unwrap_or_default();
        ledger.lines().map(String::from).collect()
    }
}
