use harmony_budget::{
    BudgetRule, Email, Language, Limiter, LimiterBuilder, Messages, Payer, Policy, RequestHead,
};
use http::HeaderValue;

use crate::seconds;

fn builder() -> LimiterBuilder {
    let login = BudgetRule::new(1, seconds(900)).routes(["POST /login"]);
    Limiter::builder(Policy::new().budget("login", login))
}

fn both(name: &str) -> Messages {
    Messages::new().rate_limited(format!("{name} {{wait}}")).unavailable(format!("{name} 503"))
}

/// The language and sentence of a 429, and the sentence of a 503.
fn said(limiter: &Limiter, accept_language: &str) -> [String; 3] {
    let budget = limiter.budget("login").unwrap();
    let spent = (0..2).find_map(|_| budget.local().charge(Email("a@example.org")).err()).unwrap();
    let plan = limiter.plan(&RequestHead::new("POST", "/login"));
    let unknown = plan.apply_local(Payer::UnknownAddress).unwrap_err();
    let asked = HeaderValue::from_bytes(accept_language.as_bytes()).unwrap();
    let responses = [spent, unknown].map(|refusal| limiter.respond(&refusal, Some(&asked)));
    let [spent, unknown] = responses.each_ref().map(|response| {
        let json: serde_json::Value = serde_json::from_str(response.body()).unwrap();
        json["message"].as_str().unwrap().to_owned()
    });
    [responses[0].headers()["content-language"].to_str().unwrap().into(), spent, unknown]
}

#[test]
fn a_sentence_can_change_while_the_others_stay() {
    let text = "\"{wait}\\\n\u{1}é {wait}";
    let own = Messages::new().rate_limited(text);
    let limiter = builder().messages(Language::English, own).build().unwrap();
    let [_, spent, unknown] = said(&limiter, "en-GB");
    assert_eq!(spent, text.replace("{wait}", "15 minutes"));
    assert!(unknown.starts_with("The service"));
    assert!(said(&limiter, "fr")[1].starts_with("Trop de"));
}

#[test]
fn added_languages_are_negotiated_with_ours() {
    let tags = ["de", "zh-CN", "zh-TW"];
    let builder = tags.iter().fold(builder(), |builder, tag| builder.messages(tag, both(tag)));
    let limiter = builder.language("de").build().unwrap();
    assert_eq!(said(&limiter, "es"), ["de", "de 15 min", "de 503"]);
    for (asked, tag) in [
        ("fr;q=0.5, DE-at", "de"),
        ("de;q=0.5, fr", "fr"),
        ("zh-tw", "zh-TW"),
        ("zh", "zh-CN"),
        ("é, en", "en"),
    ] {
        assert_eq!(said(&limiter, asked)[0], tag, "{asked}");
    }
}

#[test]
fn mistakes_stop_the_start() {
    for (builder, problem) in [
        (builder().language("de"), "not a language"),
        (builder().messages("de", Messages::new().rate_limited("x")), "need both"),
        (builder().messages("de\">", both("de")), "language tag"),
        (builder().messages("", both("de")), "language tag"),
        (builder().messages("en", Messages::new().unavailable("{wait}")), "no wait is known"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
