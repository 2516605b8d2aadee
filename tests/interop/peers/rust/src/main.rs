//! A server on the Rust SDK. See ../../README.md.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpService, stdio};
use rmcp::{ErrorData, ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Terms {
    a: i64,
    b: i64,
}

#[derive(Clone)]
struct Server;

#[tool_router]
impl Server {
    #[tool]
    fn add(&self, Parameters(Terms { a, b }): Parameters<Terms>) -> String {
        (a + b).to_string()
    }

    #[tool]
    fn crash(&self) -> Result<String, ErrorData> {
        Err(ErrorData::internal_error("the disk is full", None))
    }
}

#[tool_handler(name = "rust", version = "1.0.0")]
impl ServerHandler for Server {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().nth(1).as_deref() == Some("stdio") {
        Server.serve(stdio()).await?.waiting().await?;
        return Ok(());
    }
    let sessions = LocalSessionManager::default().into();
    let service = StreamableHttpService::new(|| Ok(Server), sessions, Default::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("Serving http://{}", listener.local_addr()?);
    axum::serve(listener, axum::Router::new().nest_service("/mcp", service)).await?;
    Ok(())
}
